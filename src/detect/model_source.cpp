#include "detect/model_source.h"

#include "formats/load.h"
#include "session/open.h"

namespace boxwright {

Model& ModelSource::model() {
  if (!model_) model_ = load_model(path_);
  return *model_;
}

Network ModelSource::open(std::vector<std::string> outputs) {
  Model loaded = std::move(model());
  model_.reset();
  return network_of(
      open_session(std::move(loaded), path_.native(), {threads_, std::move(outputs)}));
}

}  // namespace boxwright
