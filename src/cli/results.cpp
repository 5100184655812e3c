#include "cli/results.h"

#include <utility>

#include "cli/report.h"
#include "core/error.h"

namespace boxwright::cli {

Results::Results(const DetectArguments& arguments, const std::vector<std::string>& labels,
                 const InputFiles& inputs)
    : format_(format_of(arguments)) {
  const std::string& path = arguments.output;
  if (format_ == ResultFormat::coco) coco_ids_.emplace(labels, arguments.annotations);
  if (format_ == ResultFormat::yolo) {
    label_folder_.emplace(path, inputs);
    return;
  }
  if (names_standard_output(path) && !arguments.resume) {
    output_.emplace();
    return;
  }
  inputs.refuse_to_overwrite(path);
  std::error_code ignored;
  const bool can_grow = !id_of_file(path) || std::filesystem::is_regular_file(path, ignored);
  if (format_ == ResultFormat::jsonl && can_grow) {
    journal_.emplace(path, arguments.resume);
  } else if (arguments.resume) {
    fail("{}: cannot resume: it is not a regular file", printable(path));
  } else {
    output_.emplace(path);
  }
}

void Results::check(const Record& record) const {
  if (coco_ids_) coco_ids_->image_id(record);
}

Journal::Earlier Results::claim_earlier(const std::string& source) {
  return journal_ ? journal_->claim(source) : Journal::Earlier{};
}

void Results::add(const Record& record) {
  switch (format_) {
    case ResultFormat::table: return output_->write(format_table(record));
    case ResultFormat::jsonl:
      return journal_ ? journal_->append(format_jsonl(record))
                      : output_->write(format_jsonl(record));
    case ResultFormat::csv:
      if (!std::exchange(has_begun_, true)) output_->write(format_csv_heading(record.found));
      return output_->write(format_csv(record));
    case ResultFormat::coco:
      if (const std::string entries = format_coco(record, *coco_ids_); !entries.empty()) {
        output_->write((std::exchange(has_begun_, true) ? ",\n" : "[\n") + entries);
      }
      return;
    case ResultFormat::yolo: return label_folder_->save(record, format_yolo(record.found));
  }
}

void Results::finish() {
  if (format_ == ResultFormat::csv && !has_begun_) output_->write(format_csv_heading({}));
  if (format_ == ResultFormat::coco) output_->write(has_begun_ ? "\n]\n" : "[]\n");
  if (output_) output_->commit();
}

}  // namespace boxwright::cli
