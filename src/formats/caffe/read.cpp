#include "formats/caffe/read.h"

#include <algorithm>
#include <array>
#include <functional>
#include <set>

#include "core/error.h"
#include "core/file.h"
#include "core/text.h"
#include "formats/caffe/net.h"
#include "formats/caffe/text.h"

namespace boxwright::caffe {
namespace {

namespace fs = std::filesystem;

constexpr auto kNetFields =
    std::to_array<std::string_view>({"name", "input", "input_shape", "input_dim", "layer", "layers",
                                     "state", "force_backward", "debug_info"});
constexpr auto kSolverFields = std::to_array<std::string_view>(
    {"net", "train_net", "test_net", "test_iter", "test_interval", "base_lr"});

constexpr size_t kRecognisedBytes = size_t{1} << 16;

/// Empty if the content does not start like protobuf's text format.
std::string first_field(std::string_view content) {
  // This is how ONNX files start, and their weights could pass for UTF-16.
  if (content.starts_with('\x08')) return {};
  return std::string(TextField::first_name(peek_text(content.substr(0, kRecognisedBytes))));
}

bool is_prototxt(std::string_view content) {
  return std::ranges::count(kNetFields, first_field(content)) > 0;
}

bool is_solver(std::string_view content) {
  return std::ranges::count(kSolverFields, first_field(content)) > 0;
}

/// One of the two files of a pair.
struct FileKind {
  std::string_view name;
  bool (*recognises)(std::string_view content);

  /// Browsers and Notepad add ".txt".
  bool is_named_by(const fs::path& file) const {
    const fs::path named = file.extension() == ".txt" ? file.stem() : file.filename();
    return named.extension() == fmt::format(".{}", name);
  }

  bool is_content_of(const fs::path& file) const {
    return recognises(peek_at_file(file, kRecognisedBytes));
  }
};

constexpr FileKind kPrototxt{"prototxt", is_prototxt};
constexpr FileKind kCaffemodel{"caffemodel", is_caffemodel};

fs::path stem_of(const fs::path& file) {
  return file.extension() == ".txt" && kPrototxt.is_named_by(file) ? file.stem().stem()
                                                                   : file.stem();
}

/// The files that may be the `wanted` half of `given`: its namesakes, or failing that those which
/// are no other file's namesake, since deploy.prototxt rarely shares its name with the weights.
std::vector<fs::path> possible_partners(const fs::path& given, const FileKind& given_kind,
                                        const FileKind& wanted) {
  std::vector<fs::path> files;
  std::error_code ignored;
  const fs::path folder = given.parent_path();
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, ignored);
       entry != fs::directory_iterator(); entry.increment(ignored)) {
    const fs::path name = entry->path().filename();
    if (name != given.filename() && entry->is_regular_file(ignored)) files.push_back(folder / name);
  }
  std::ranges::sort(files);

  std::set<fs::path> taken;
  for (const fs::path& file : files) {
    if (given_kind.is_named_by(file)) taken.insert(stem_of(file));
  }
  const fs::path stem = stem_of(given);
  std::vector<fs::path> by_name;
  std::vector<fs::path> by_content;
  std::vector<fs::path> others;
  for (const fs::path& file : files) {
    if (stem_of(file) != stem) {
      if (wanted.is_named_by(file) && !taken.contains(stem_of(file))) others.push_back(file);
    } else if (wanted.is_named_by(file)) {
      by_name.push_back(file);
    } else if (wanted.is_content_of(file)) {
      by_content.push_back(file);
    }
  }
  return !by_name.empty() ? by_name : !by_content.empty() ? by_content : others;
}

std::vector<std::byte> read_partner(const fs::path& file, const FileKind& kind) {
  std::vector<std::byte> content = read_file(file, limits::kModelFileBytes);
  if (const auto problem = describe_failed_download(content)) {
    fail("{}: {}", file.filename().native(), *problem);
  }
  if (!kind.recognises(as_text(content))) {
    fail("{} is not a network's {}; download it again", file.filename().native(), kind.name);
  }
  return content;
}

/// Calls `import(content, file name)` for each possible partner, of which exactly one must fit.
Model import_with_partner(
    const fs::path& given, const FileKind& given_kind, const FileKind& wanted,
    const std::function<Model(std::string_view, const std::string&)>& import) {
  const std::string expected = fmt::format("{}.{}", stem_of(given).native(), wanted.name);
  const std::vector<fs::path> partners = possible_partners(given, given_kind, wanted);
  if (partners.empty()) {
    fail(ErrorKind::not_found,
         "a Caffe model is a prototxt with a caffemodel, and the {} is missing; put it in the same "
         "folder as {}",
         wanted.name, expected);
  }
  const auto import_with = [&](const fs::path& file) {
    return import(as_text(read_partner(file, wanted)), file.filename());
  };
  if (partners.size() == 1) return import_with(partners[0]);

  std::optional<Model> model;
  std::string fitting;
  std::string reasons;
  for (const fs::path& file : partners) {
    const std::string name = file.filename();
    std::optional<Model> attempt;
    try {
      attempt = import_with(file);
    } catch (const Error& error) {
      reasons += fmt::format("\n  {}", error.what());
      continue;
    }
    if (model) {
      fail("both {} and {} fit it; rename or link the one to use as {}", fitting, name, expected);
    }
    model = std::move(attempt);
    fitting = name;
  }
  if (!model)
    fail("no {} beside it fits; save the right one as {}{}", wanted.name, expected, reasons);
  return std::move(*model);
}

Model read_from_caffemodel(std::string_view content, const fs::path& path) {
  const Weights weights(content, path.filename());
  return import_with_partner(
      path, kCaffemodel, kPrototxt, [&](std::string_view prototxt, const std::string& name) {
        return with_context(name, [&] { return import_net(prototxt, &weights); });
      });
}

Model read_from_prototxt(std::string_view content, const fs::path& path) {
  if (possible_partners(path, kPrototxt, kCaffemodel).size() != 1) {
    // A net may need no weights, and what is wrong with the prototxt itself should come first.
    try {
      return import_net(content, nullptr);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::not_found) throw;
    }
  }
  return import_with_partner(
      path, kPrototxt, kCaffemodel, [&](std::string_view caffemodel, const std::string& name) {
        const Weights weights = with_context(name, [&] { return Weights(caffemodel, name); });
        return import_net(content, &weights);
      });
}

}  // namespace

bool is_model(std::string_view content) {
  return is_caffemodel(content) || is_prototxt(content) || is_solver(content);
}

Model read_model(std::string_view content, const fs::path& path) {
  if (is_caffemodel(content)) return read_from_caffemodel(content, path);
  if (is_solver(content)) {
    fail(ErrorKind::unsupported,
         "these are the settings of a Caffe solver; give the model's deploy prototxt instead");
  }
  return read_from_prototxt(content, path);
}

}  // namespace boxwright::caffe
