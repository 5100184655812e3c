#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "boxwright/tensor.h"

namespace boxwright {

struct OptimizeOptions {
  /// Fixes the dynamic axes of these inputs. An axis given as kUnknownDim stays as it is.
  std::map<std::string, Shape> input_shapes = {};
  /// Converts to this ONNX opset. By default an ONNX model keeps its own.
  std::optional<int> opset = {};
  /// Whether to run the graph before and after, and write nothing if they differ.
  bool verify = true;
  /// Whether to fill OptimizeReport::near_misses.
  bool explain = false;
  /// Keeps only the part between these tensors. Empty means the model's own inputs or outputs.
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  /// A built-in recipe's name or a TOML file, to be stored in the model's metadata.
  std::string recipe = {};
  /// Whether to build the recipe into the graph, which then takes uint8 RGB pixels of any size and
  /// gives boxes, scores and classes. Without `recipe`, it is found as a Detector would find it.
  bool end_to_end = false;
};

struct OptimizeReport {
  /// A place where a rule's pattern matched but the rule did not fire.
  struct NearMiss {
    std::string rule;
    std::string node;
    std::string reason;
  };

  /// How often each rule fired.
  std::map<std::string, int> fired;
  /// The nodes of each operator, subgraphs included. Constants are not nodes.
  std::map<std::string, int> operators_before;
  std::map<std::string, int> operators_after;
  /// The opset that was written.
  int opset = 0;
  /// Whether the whole graph ran before and after, and agreed. If not, a warning says why.
  bool verified = false;
  /// The largest absolute difference in any output. Absent if no output could be compared.
  std::optional<double> largest_difference;
  std::vector<std::string> warnings;
  std::vector<NearMiss> near_misses;
  /// The file of external data that belongs with the output, if there is one.
  std::optional<std::filesystem::path> data_file;
};

/// Simplifies a model of any supported format and saves it as standard ONNX, with the same inputs
/// and outputs unless `end_to_end` is set. If it throws, nothing was written.
OptimizeReport optimize(const std::filesystem::path& model, const std::filesystem::path& output,
                        const OptimizeOptions& options = {});

}  // namespace boxwright
