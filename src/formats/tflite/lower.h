#pragma once

#include <tflite_schema_generated.h>

#include <string>
#include <vector>

#include "graph/graph.h"

// Spells TFLite's operators with ONNX's.
namespace boxwright::tflite {

inline constexpr int kLoweredOpset = 18;

/// One of an operator's inputs. Both are null if it is omitted.
struct Operand {
  Value* value = nullptr;
  const schema::Tensor* declaration = nullptr;
};

/// One operator, and the graph that receives its nodes.
struct Site {
  Graph& graph;
  const schema::Operator& op;
  std::vector<Operand> operands;
  /// Of the operator's result.
  std::string name;
};

/// Adds nodes and returns the last one's result.
using Lowering = Value* (*)(const Site&);

/// Null for an operator that is not supported.
Lowering find_lowering(schema::BuiltinOperator code);

}  // namespace boxwright::tflite
