#include "boxwright/detector.h"

#include <algorithm>
#include <system_error>

#include "boxwright/session.h"
#include "core/error.h"
#include "core/tensor.h"
#include "detect/configure.h"
#include "detect/pool.h"
#include "detect/preprocess.h"
#include "heads/head.h"
#include "image/view.h"
#include "recipe/find.h"
#include "zoo/zoo.h"

namespace boxwright {
namespace {

/// What one call needs besides its results.
struct DetectorScratch {
  RowResizer resizer;
  Tensor input;
  std::vector<Shape> output_shapes;
  std::vector<Candidate> candidates;
  Objects objects;
};

const PublishedModel* published_model_for(const std::filesystem::path& model) {
  if (model.empty()) return &default_model();
  std::error_code ignored;
  return std::filesystem::is_regular_file(model, ignored) ? nullptr
                                                          : find_published_model(model.native());
}

Head make_head(const Recipe& recipe, const InferenceSession& session) {
  std::vector<std::string> names;
  for (const TensorInfo& output : session.outputs()) names.push_back(output.name);
  return {recipe.head, names, recipe.labels.size()};
}

void move_to_image(Objects& objects, const Transform& transform) {
  for (Box& box : objects.boxes) {
    const auto [left, top] = transform.to_image({box[0], box[1]});
    const auto [right, bottom] = transform.to_image({box[2], box[3]});
    box = {left, top, right, bottom};
  }
  for (Keypoint& point : objects.keypoints) point = transform.to_image(point);
}

Detections to_detections(Objects objects, const ImageView& image, const Recipe& recipe) {
  Detections found{.image_width = image.width,
                   .image_height = image.height,
                   .xyxy = std::move(objects.boxes),
                   .confidence = std::move(objects.scores),
                   .class_id = {objects.class_ids.begin(), objects.class_ids.end()},
                   .keypoint_count = objects.keypoint_count,
                   .keypoints = std::move(objects.keypoints)};
  for (const int id : objects.class_ids) {
    found.labels.push_back(recipe.labels.empty() ? std::to_string(id) : recipe.labels[id]);
  }
  if (!recipe.clip) return found;
  for (Box& box : found.xyxy) {
    for (int i = 0; i < 4; ++i) {
      box[i] = std::clamp<float>(box[i], 0, i % 2 == 0 ? image.width : image.height);
    }
  }
  return found;
}

}  // namespace

struct Detector::State {
  State(std::string both_names, InferenceSession network, Recipe unsettled,
        const DetectorOptions& options)
      : context(std::move(both_names)),
        session(std::move(network)),
        recipe(std::move(unsettled)),
        head(make_head(recipe, session)) {
    const std::optional<ImageSize> recipe_size = recipe.input.size;
    recipe.input = resolve_input(recipe.input, session.inputs(), options.imgsz);
    apply_thresholds(options, recipe);

    std::vector<Shape> shapes;
    for (const TensorInfo& output : session.outputs()) {
      shapes.push_back(output.shape.value_or(Shape(2, kUnknownDim)));
    }
    recipe.selection.classes = resolve_classes(options.classes, recipe.labels, head.check(shapes));
    if (!std::ranges::all_of(shapes, is_static) || !recipe.input.size) return;
    head.anchors(shapes, padded_size(recipe.input, *recipe.input.size));
    if (options.imgsz && recipe_size) refuse_baked_priors(*options.imgsz, *recipe_size);
  }

  /// An input of open size, with boxes that the graph decodes into a fixed number of rows, has
  /// priors for one size baked in. Swapped sides would run, and give wrong boxes.
  void refuse_baked_priors(ImageSize asked, ImageSize trusted) const {
    const auto& shape = session.inputs().front().shape;
    if (!recipe.head.anchors.levels.empty() || (shape && (*shape)[2] != kUnknownDim)) return;
    if (asked.width == trusted.width && asked.height == trusted.height) return;
    fail(
        "imgsz is {}x{}, but the model decodes a fixed set of boxes, made for {}x{}; if it really "
        "takes any size, change input.width and input.height in the recipe",
        asked.width, asked.height, trusted.width, trusted.height);
  }

  std::vector<Tensor> run_network(const ImageView& image, const Transform& transform,
                                  DetectorScratch& scratch) const {
    const int64_t width = transform.input.width;
    const int64_t height = transform.input.height;
    if (const int64_t size = 3 * width * height; scratch.input.size() < size) {
      scratch.input = Tensor(DataType::float32, {size});
    }
    write_input(image, recipe.input, transform, scratch.resizer,
                scratch.input.values<float>().data());

    // The plan stores channels last, so it reads this NCHW view without a copy.
    const Tensor pixels = convert(scratch.input, session.inputs().front().type);
    TensorView view{pixels.type(), pixels.data(), {1, height, width, 3}};
    if (recipe.input.layout == InputLayout::nchw) {
      view.shape = {1, 3, height, width};
      view.strides = {3 * height * width, 1, 3 * width, 3};
    }
    std::vector<Tensor> outputs = session.run({&view, 1});
    for (Tensor& output : outputs) {
      if (is_floating(output.type())) output = convert(output, DataType::float32);
    }
    return outputs;
  }

  Detections detect(const ImageView& image, DetectorScratch& scratch) const {
    const Transform transform = place_image(recipe.input, {image.width, image.height});
    const std::vector<Tensor> outputs = run_network(image, transform, scratch);
    return with_context(context, [&] {
      scratch.output_shapes.resize(outputs.size());
      std::ranges::transform(outputs, scratch.output_shapes.begin(), &Tensor::shape);
      const AnchorGrid anchors = head.anchors(scratch.output_shapes, transform.input);
      const int64_t dropped = head.select(outputs, recipe.selection, scratch.candidates);
      head.decode(outputs, anchors, scratch.candidates, scratch.objects);
      // Before NMS, because plus_one adds a pixel of the image.
      move_to_image(scratch.objects, transform);
      Detections found = to_detections(suppress(scratch.objects, recipe.nms), image, recipe);
      found.dropped_candidates = dropped;
      return found;
    });
  }

  /// Names the model and the recipe, since either may be at fault when they disagree.
  std::string context;
  InferenceSession session;
  Recipe recipe;
  Head head;
  mutable Pool<DetectorScratch> scratches;
};

Detector::Detector(const std::filesystem::path& model, const DetectorOptions& options) {
  // What is quick to refuse comes before a download or a load.
  check_options(options);
  const PublishedModel* published = published_model_for(model);
  std::optional<Recipe> recipe;
  if (!options.recipe.empty()) {
    recipe = load_recipe(options.recipe);
  } else if (published != nullptr) {
    recipe = load_recipe(std::string(published->recipe));
  }

  const std::filesystem::path file = published != nullptr ? fetch(*published) : model;
  const InferenceSession session(file, {.threads = options.threads});
  if (!recipe) recipe = recipe_of_model(file, session.metadata());
  const std::string context = fmt::format("{} with {}", file.native(), recipe->source);
  state_ = with_context(context, [&] {
    return std::make_shared<const State>(context, session, std::move(*recipe), options);
  });
}

Detections Detector::operator()(const ImageView& image) const {
  check_view(image);
  return state_->scratches.with_one(
      [&](DetectorScratch& scratch) { return state_->detect(image, scratch); });
}

Detections Detector::operator()(const std::filesystem::path& image) const {
  return (*this)(read_image(image).view());
}

const std::vector<std::string>& Detector::labels() const { return state_->recipe.labels; }

}  // namespace boxwright
