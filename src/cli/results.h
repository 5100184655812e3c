#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cli/coco_ids.h"
#include "cli/detect.h"
#include "cli/journal.h"
#include "cli/output_folder.h"
#include "cli/terminal.h"

namespace boxwright::cli {

/// Writes records in the format and to the place that the arguments ask for.
class Results {
 public:
  /// Refuses a place that is among `inputs`, which must outlive this object.
  Results(const DetectArguments& arguments, const std::vector<std::string>& labels,
          const InputFiles& inputs);

  /// Throws if this format has no way to name the record. Any thread may ask.
  void check(const Record& record) const;

  /// As Journal::claim(). Nothing is, unless the run is a resumed one.
  Journal::Earlier claim_earlier(const std::string& source);

  void add(const Record& record);
  void finish();

 private:
  ResultFormat format_;
  std::optional<CocoIds> coco_ids_;
  bool has_begun_ = false;
  // One of these is present.
  std::optional<Output> output_;
  std::optional<Journal> journal_;
  std::optional<LabelFolder> label_folder_;
};

}  // namespace boxwright::cli
