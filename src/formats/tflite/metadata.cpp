#include "formats/tflite/metadata.h"

#include "formats/tflite/flat.h"

namespace boxwright::tflite {
namespace {

std::string_view zip_bytes(std::string_view file, size_t offset, size_t size) {
  if (offset > file.size() || size > file.size() - offset) {
    fail("the archive of label files at its end is corrupt; download the model again");
  }
  return file.substr(offset, size);
}

size_t zip_number(std::string_view file, size_t offset, size_t width) {
  size_t number = 0;
  const std::string_view bytes = zip_bytes(file, offset, width);
  for (size_t i = 0; i < width; ++i) number |= size_t{static_cast<uint8_t>(bytes[i])} << 8 * i;
  return number;
}

/// Empty if it is not there. TFLite's tools neither write nor read compressed members.
std::string_view packed_file(std::string_view file, std::string_view name) {
  constexpr size_t kEndRecord = 22, kDirectoryEntry = 46, kLocalHeader = 30;
  if (file.size() < kEndRecord ||
      !file.substr(file.size() - kEndRecord).starts_with("PK\x05\x06")) {
    return {};
  }
  const size_t end = file.size() - kEndRecord;
  size_t entry = end - zip_number(file, end + 12, 4);
  // Offsets count from the start of the model or of the archive, as the tool that joined them
  // chose.
  const size_t origin = entry - zip_number(file, end + 16, 4);
  while (entry < end) {
    const size_t name_size = zip_number(file, entry + 28, 2);
    if (zip_bytes(file, entry + kDirectoryEntry, name_size) == name) {
      if (zip_number(file, entry + 10, 2) != 0) return {};
      const size_t header = origin + zip_number(file, entry + 42, 4);
      const size_t skipped = zip_number(file, header + 26, 2) + zip_number(file, header + 28, 2);
      return zip_bytes(file, header + kLocalHeader + skipped, zip_number(file, entry + 24, 4));
    }
    entry += kDirectoryEntry + name_size + zip_number(file, entry + 30, 2) +
             zip_number(file, entry + 32, 2);
  }
  return {};
}

std::optional<std::array<float, 3>> per_colour(const flatbuffers::Vector<float>* list) {
  if (length_of(list) != 1 && length_of(list) != 3) return std::nullopt;
  std::array<float, 3> numbers{};
  for (size_t i = 0; i < 3; ++i) numbers[i] = list->Get(i % list->size());
  return numbers;
}

std::optional<DetectorHints::Normalization> normalization_of(const schema::TensorNotes& input) {
  for (size_t i = 0; i < length_of(input.steps()); ++i) {
    const auto* normalization = input.steps()->Get(i)->options_as_Normalization();
    if (normalization == nullptr) continue;
    const auto mean = per_colour(normalization->mean());
    const auto divisor = per_colour(normalization->deviation());
    if (mean && divisor) return DetectorHints::Normalization{*mean, *divisor};
  }
  return std::nullopt;
}

/// The first is the default; others are translations.
std::string_view label_file_of(const schema::SubgraphNotes& subgraph) {
  for (size_t i = 0; i < length_of(subgraph.outputs()); ++i) {
    const auto* files = subgraph.outputs()->Get(i)->files();
    for (size_t j = 0; j < length_of(files); ++j) {
      const schema::FileKind kind = files->Get(j)->kind();
      if (kind == schema::FileKind::AXIS_LABELS || kind == schema::FileKind::VALUE_LABELS) {
        return text_of(files->Get(j)->name());
      }
    }
  }
  return {};
}

}  // namespace

DetectorHints read_metadata(std::string_view buffer, std::string_view file) {
  // A copy, because the file may align it only to four bytes.
  const std::vector<uint8_t> bytes(buffer.begin(), buffer.end());
  if (bytes.size() < 8 || buffer.substr(4, 4) != "M001") return {};
  if (!flatbuffers::Verifier(bytes.data(), bytes.size()).VerifyBuffer<schema::ModelNotes>("M001")) {
    fail("its metadata is corrupt; download or convert it again");
  }
  const auto* subgraphs = flatbuffers::GetRoot<schema::ModelNotes>(bytes.data())->subgraphs();
  if (length_of(subgraphs) == 0) return {};
  const schema::SubgraphNotes& main = *subgraphs->Get(0);
  DetectorHints hints{.labels = split_labels(packed_file(file, label_file_of(main)))};
  if (length_of(main.inputs()) > 0) hints.normalization = normalization_of(*main.inputs()->Get(0));
  return hints;
}

}  // namespace boxwright::tflite
