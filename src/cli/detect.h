#pragma once

#include <string>
#include <vector>

#include "boxwright/detector.h"
#include "cli/report.h"

namespace boxwright::cli {

struct DetectArguments {
  std::vector<std::string> sources;
  std::string model;
  DetectorOptions options;
  std::string format = "table";
  std::string output;
  std::string draw_folder;
};

/// A source that fails is reported, and the rest go on. Returns whether all succeeded.
bool detect(const DetectArguments& arguments);

}  // namespace boxwright::cli
