#include "cli/detect.h"

#include <optional>
#include <set>

#include "boxwright/draw.h"
#include "cli/terminal.h"
#include "core/error.h"

namespace boxwright::cli {
namespace {

namespace fs = std::filesystem;

/// The same for every spelling of a path, whether or not the file exists.
fs::path identity_of(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : resolved;
}

/// Names drawn pictures after their sources, and never as a source or an earlier picture.
class DrawFolder {
 public:
  explicit DrawFolder(const DetectArguments& arguments) : folder_(arguments.draw_folder) {
    std::error_code error;
    fs::create_directories(folder_, error);
    if (error) fail(ErrorKind::io, "{}: cannot create: {}", folder_.string(), error.message());
    for (const std::string& source : arguments.sources) taken_.insert(identity_of(source));
  }

  fs::path name_for(const fs::path& source) {
    const bool is_png = source.extension() == ".png" || source.extension() == ".PNG";
    for (int copy = 1;; ++copy) {
      fs::path path = folder_ / fmt::format("{}{}{}", source.stem().string(),
                                            copy == 1 ? "" : fmt::format("-{}", copy),
                                            is_png ? ".png" : ".jpg");
      if (taken_.insert(identity_of(path)).second) return path;
    }
  }

 private:
  fs::path folder_;
  std::set<fs::path> taken_;
};

void refuse_to_overwrite_input(const DetectArguments& arguments) {
  std::vector<std::string> inputs = arguments.sources;
  inputs.insert(inputs.end(), {arguments.model, arguments.options.recipe});
  for (const std::string& input : inputs) {
    std::error_code ignored;
    if (fs::is_regular_file(input, ignored) && fs::equivalent(input, arguments.output, ignored)) {
      fail("{}: is an input, so results will not be written over it", arguments.output);
    }
  }
}

}  // namespace

bool detect(const DetectArguments& arguments) {
  if (!arguments.output.empty()) refuse_to_overwrite_input(arguments);
  const Detector detector(arguments.model, arguments.options);
  std::optional<DrawFolder> drawn;
  if (!arguments.draw_folder.empty()) drawn.emplace(arguments);
  Output output(arguments.output);

  bool all_succeeded = true;
  for (const std::string& source : arguments.sources) {
    std::string report;
    try {
      Image image = read_image(source);
      const Detections found = with_context(source, [&] { return detector(image.view()); });
      report = format_report(arguments.format, source, found);
      if (found.dropped_candidates > 0) {
        print_warning(
            fmt::format("{}: the {} weakest candidates were left out of NMS; raise --conf, or "
                        "max_candidates in "
                        "the recipe",
                        source, found.dropped_candidates));
      }
      if (drawn) {
        draw_detections(image, found);
        write_image(drawn->name_for(source), image);
      }
    } catch (const Error& error) {
      print_error(error.what());
      all_succeeded = false;
    }
    output.write(report);
  }
  return all_succeeded;
}

}  // namespace boxwright::cli
