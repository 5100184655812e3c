#include "detect/choose.h"

#include <system_error>

#include "core/error.h"
#include "detect/cascade/cascade.h"
#include "detect/configure.h"
#include "detect/detection_output.h"
#include "detect/hints.h"
#include "detect/input_size.h"
#include "detect/layered_ssd.h"
#include "detect/model_source.h"
#include "detect/single_network.h"
#include "recipe/find.h"
#include "zoo/zoo.h"

namespace boxwright {
namespace {

const PublishedModel* published_model_for(const std::filesystem::path& model) {
  if (model.empty()) return &default_model();
  std::error_code ignored;
  return std::filesystem::is_regular_file(model, ignored) ? nullptr
                                                          : find_published_model(model.native());
}

/// What the pipeline that opened `source` has made of `input`.
InputSpec settled_input(const ModelSource& source, const InputSpec& input,
                        std::span<const Feed> feeds, const DetectorOptions& options) {
  std::vector<TensorInfo> images = source.inputs();
  for (const Feed& feed : feeds) {
    std::erase_if(images, [&](const TensorInfo& info) { return info.name == feed.input; });
  }
  return resolve_input(input, images, options.imgsz);
}

}  // namespace

ChosenPipeline choose_pipeline(const std::filesystem::path& model, const DetectorOptions& options,
                               std::optional<ForeignRunner> runner) {
  // What is quick to refuse comes before a download or a load.
  check_options(options);
  if (names_ssd_xml(options.recipe)) {
    const SsdConfiguration configuration = read_ssd_recipe(options.recipe);
    ModelSource source(model.empty() && !runner ? find_model(configuration) : model,
                       options.threads, runner);
    auto pipeline = make_layered_ssd(source, configuration, options);
    return {std::move(pipeline), settled_input(source, configuration.input, {}, options)};
  }
  const PublishedModel* published = runner ? nullptr : published_model_for(model);
  std::optional<Recipe> recipe;
  if (!options.recipe.empty()) {
    recipe = load_recipe(options.recipe);
  } else if (published != nullptr) {
    recipe = load_recipe(std::string(published->recipe));
  }

  ModelSource source(published != nullptr ? fetch(*published) : model, options.threads,
                     std::move(runner));
  if (!recipe) recipe = own_recipe(source.path(), source.metadata());
  if (recipe->cascade) return {make_cascade(source, std::move(*recipe), options)};
  default_to_declared_size(recipe->input, source.metadata());
  if (source.has_runner()) {
    with_context(source.name(), [&] { adopt_normalization(source.metadata(), recipe->input); });
  } else {
    Model& loaded = source.model();
    with_context(source.name(), [&] { fit_to_hints(loaded, *recipe); });
    with_context(source.name(), [&] { fit_to_imgsz(loaded, *recipe, options.imgsz); });
  }
  auto pipeline = recipe->overrides ? make_detection_output(source, *recipe, options)
                                    : make_single_network(source, *recipe, options);
  return {std::move(pipeline), settled_input(source, recipe->input, recipe->feeds, options)};
}

}  // namespace boxwright
