#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "recognize/draft.h"
#include "recognize/tables.h"

namespace boxwright::recognition {

struct Family {
  std::string_view name;
  /// The built-in recipe whose preprocessing, labels and thresholds are usual in the family.
  std::string_view recipe;
};

/// Some adjacent columns of a table.
struct Span {
  const Table* table = nullptr;
  int first = 0;
  int width = table != nullptr ? table->width() - first : 0;

  const Column& operator[](int i) const { return table->columns.at(first + i); }
  explicit operator bool() const { return width > 0; }
};

/// The head of a recognised model, as its family's function writes it down.
class Sketch {
 public:
  Sketch(const Graph& graph, Family chosen);

  Family family;
  Draft draft;
  /// 0 if unknown.
  int64_t class_count = 0;
  int keypoint_count = 0;

  /// Sets a value that every model of the family has.
  void as_usual(std::string_view table, std::string_view key, std::string value);
  /// Guesses every value that the family's recipe has in this table, and that is not yet set.
  void borrow(std::string_view table);

  /// Says where head.`piece` is found.
  void locate(std::string_view piece, Span span);
  void boxes(Span span, std::string_view coding);
  /// `activation` is for columns that are not probabilities yet.
  void scores(Span span, std::string_view activation = "sigmoid");
  void background(std::string column, Reason reason);
  void objectness(Span span);
  void keypoints(Span span, int columns_each);

  /// The strides and the order of the anchors.
  void levels(const Table& table);
  /// Anchors that are one cell wide.
  void grid(const Table& table);

 private:
  const Graph* graph_;
  Draft usual_;
};

/// One kind of head each. They return nothing if the outputs are not of that kind.
using HeadFinder = std::optional<Sketch>(const Specimen& specimen, std::span<const Table> tables);
/// The graph turns its predictions into coordinates itself.
HeadFinder find_decoded_head;
/// One table of predictions holds the boxes and the scores.
HeadFinder find_joint_head;
/// The boxes and the scores are tables of their own.
HeadFinder find_split_head;

/// Whether the columns of a softmax are all there. Some graphs drop the background themselves.
bool has_background(Span scores);

/// The SSD that has these numbers of anchors in its cells, if it is a known one.
std::optional<Family> ssd_family_of(const Table& table);
Family blaze_family_of(int keypoint_count);

}  // namespace boxwright::recognition
