#include "detect/model_source.h"

#include <algorithm>
#include <system_error>

#include "core/error.h"
#include "formats/load.h"
#include "session/open.h"

namespace boxwright {
namespace {

void describe_from(const Graph& graph, ForeignRunner& runner) {
  runner.inputs.clear();
  runner.outputs.clear();
  for (const Port& port : graph.inputs()) {
    if (port.default_value) continue;
    runner.inputs.push_back({port.name, port.value->type.element, port.value->type.shape});
  }
  for (const Port& port : graph.outputs()) {
    runner.outputs.push_back({port.name, port.declared.element, port.declared.shape});
  }
}

}  // namespace

Model& ModelSource::model() {
  if (!model_) model_ = load_model(path_);
  return *model_;
}

std::map<std::string, std::string> ModelSource::metadata() {
  if (runner_ && runner_->metadata) return *runner_->metadata;
  std::error_code ignored;
  if (std::filesystem::is_directory(path_, ignored)) return {};
  try {
    return model().metadata;
  } catch (const Error&) {
    // An engine or a compiled model is the runner's business, and its recipe may lie beside it.
    if (!runner_) throw;
    return {};
  }
}

Network ModelSource::open(std::vector<std::string> outputs) {
  Network network = runner_ ? with_context(name(), [&] { return open_runner(outputs); })
                            : open_own(std::move(outputs));
  inputs_ = network.inputs;
  return network;
}

Network ModelSource::open_own(std::vector<std::string> outputs) {
  Model loaded = std::move(model());
  model_.reset();
  return network_of(
      open_session(std::move(loaded), path_.native(), {threads_, std::move(outputs)}));
}

Network ModelSource::open_runner(const std::vector<std::string>& outputs) {
  ForeignRunner runner = *runner_;
  if (runner.inputs.empty() || runner.outputs.empty()) {
    with_context("the runner has no get_inputs() and get_outputs(), so the model must tell", [&] {
      if (path_.empty()) fail("none was given");
      describe_from(model().graph, runner);
    });
  }
  Network network{.inputs = runner.inputs, .outputs_are_inferred = false};
  std::vector<size_t> positions;
  for (size_t i = 0; outputs.empty() && i < runner.outputs.size(); ++i) positions.push_back(i);
  for (const std::string& wanted : outputs) {
    const auto found = std::ranges::find(runner.outputs, wanted, &TensorInfo::name);
    if (found == runner.outputs.end()) fail("the runner has no output named \"{}\"", wanted);
    positions.push_back(found - runner.outputs.begin());
  }
  for (const size_t position : positions) network.outputs.push_back(runner.outputs[position]);
  network.run = [runner = std::move(runner), positions](std::span<const TensorView> inputs) {
    const std::vector<Tensor> all = runner.run(runner.inputs, inputs);
    if (all.size() != runner.outputs.size()) {
      fail("the runner returned {} output(s), but the model has {}", all.size(),
           runner.outputs.size());
    }
    std::vector<Tensor> chosen(positions.size());
    std::ranges::transform(positions, chosen.begin(), [&](size_t i) { return all[i]; });
    return chosen;
  };
  return network;
}

}  // namespace boxwright
