#include "cli/source_key.h"

#include <sha2.h>

#include <filesystem>

namespace boxwright::cli {

SourceKey key_of_source(const std::string& path) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  const std::string name = error ? path : absolute.lexically_normal().native();
  SHA2_CTX context;
  SHA256Init(&context);
  SHA256Update(&context, reinterpret_cast<const uint8_t*>(name.data()), name.size());
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256Final(digest.data(), &context);
  SourceKey key{};
  for (size_t i = 0; i < sizeof key; ++i) key[i / 8] = key[i / 8] << 8 | digest[i];
  return key;
}

}  // namespace boxwright::cli
