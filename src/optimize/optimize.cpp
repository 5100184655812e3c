#include "boxwright/optimize.h"

#include "core/error.h"
#include "core/file.h"
#include "formats/load.h"
#include "formats/onnx/write.h"
#include "optimize/detector.h"
#include "optimize/pipeline.h"

namespace boxwright {
namespace {

/// Throws for an output that must not or cannot be written, before any work is done for it.
Model load_to_optimize(const std::filesystem::path& model, const std::filesystem::path& output,
                       const ModelPart& part) {
  FilesRead files;
  Model loaded = load_model(model, part);
  std::error_code absent;
  if (output.has_parent_path() && !std::filesystem::is_directory(output.parent_path(), absent)) {
    fail(ErrorKind::not_found, "{}: cannot write: its folder does not exist", output.native());
  }
  if (const auto id = id_of_file(output); !loaded.onnx && id && files.ids().contains(*id)) {
    fail("{}: only an ONNX model can be optimized in place; choose another name", output.native());
  }
  return loaded;
}

}  // namespace

OptimizeReport optimize(const std::filesystem::path& model, const std::filesystem::path& output,
                        const OptimizeOptions& options) {
  Model loaded = load_to_optimize(model, output, {options.inputs, options.outputs});
  const auto optimize_network = [&] { return optimizer::optimize_model(loaded, options); };
  OptimizeReport report = options.end_to_end || !options.recipe.empty()
                              ? optimizer::optimize_detector(loaded, model, options)
                              : with_context(model.native(), optimize_network);
  report.data_file = onnx::write_model(loaded, output);
  return report;
}

}  // namespace boxwright
