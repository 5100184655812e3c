#include "cli/detect.h"

#include <optional>
#include <set>

#include "boxwright/draw.h"
#include "cli/terminal.h"
#include "core/error.h"
#include "core/file.h"
#include "core/in_order.h"
#include "detect/engine.h"
#include "image/codecs.h"

namespace boxwright::cli {
namespace {

namespace fs = std::filesystem;

/// The same for every spelling of a path, whether or not the file exists.
fs::path identity_of(const fs::path& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : resolved;
}

bool is_drawn_as_png(const fs::path& source) {
  return source.extension() == ".png" || source.extension() == ".PNG";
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
    for (int copy = 1;; ++copy) {
      fs::path path = folder_ / fmt::format("{}{}{}", source.stem().string(),
                                            copy == 1 ? "" : fmt::format("-{}", copy),
                                            is_drawn_as_png(source) ? ".png" : ".jpg");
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

/// What became of one source. If only drawing failed, it has both results and an error.
struct Outcome {
  std::optional<Detections> found;
  std::vector<std::byte> drawn;
  std::string error;
};

Outcome process(const Engine& engine, const std::string& source, bool draw) {
  Outcome outcome;
  try {
    const auto encoded = read_file(source, limits::kImageFileBytes);
    with_context(source, [&] {
      DecodedImage decoded = engine.decode(encoded);
      outcome.found = engine.detect(decoded);
      if (!draw) return;
      Image full = decoded.reduction.factor == 1 ? std::move(decoded.image) : decode_image(encoded);
      draw_detections(full, *outcome.found);
      outcome.drawn = is_drawn_as_png(source) ? encode_png(full) : encode_jpeg(full);
    });
  } catch (const Error& error) {
    outcome.error = error.what();
  }
  return outcome;
}

/// Writes the outcomes, one at a time.
class Reporter {
 public:
  explicit Reporter(const DetectArguments& arguments)
      : format_(arguments.format),
        drawn_(arguments.draw_folder.empty() ? std::nullopt : std::optional<DrawFolder>(arguments)),
        output_(arguments.output) {}

  void report(const std::string& source, const Outcome& outcome) {
    if (!outcome.error.empty()) report_error(outcome.error);
    if (!outcome.found) return;
    if (outcome.found->dropped_candidates > 0) {
      print_warning(
          fmt::format("{}: the {} weakest candidates were left out of NMS; raise --conf, or "
                      "max_candidates in the recipe",
                      source, outcome.found->dropped_candidates));
    }
    try {
      if (drawn_ && outcome.error.empty()) write_file(drawn_->name_for(source), outcome.drawn);
    } catch (const Error& error) {
      report_error(error.what());
    }
    output_.write(format_report(format_, source, *outcome.found));
  }

  bool all_succeeded() const { return all_succeeded_; }

 private:
  void report_error(std::string_view message) {
    print_error(message);
    all_succeeded_ = false;
  }

  std::string format_;
  std::optional<DrawFolder> drawn_;
  Output output_;
  bool all_succeeded_ = true;
};

}  // namespace

bool detect(const DetectArguments& arguments) {
  if (!arguments.output.empty()) refuse_to_overwrite_input(arguments);
  const Engine engine(arguments.model, arguments.options);
  Reporter reporter(arguments);
  run_in_order(arguments.sources.size(), engine.threads(), [&](size_t i) -> Finish {
    const std::string& source = arguments.sources[i];
    Outcome outcome = process(engine, source, !arguments.draw_folder.empty());
    return [&reporter, &source, done = std::move(outcome)] { reporter.report(source, done); };
  });
  return reporter.all_succeeded();
}

}  // namespace boxwright::cli
