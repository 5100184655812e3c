// boxwright's preprocessing and head around a network that runs elsewhere.
//
//   another_runtime MODEL RECIPE IMAGE
//
// An InferenceSession stands in for the other runtime. With TensorRT, ONNX Runtime or an NPU's
// library, only the three marked places change.

#include <boxwright/boxwright.h>

#include <iostream>
#include <string>
#include <vector>

namespace bw = boxwright;

int main(int argc, char** argv) try {
  if (argc != 4) {
    std::cerr << "usage: another_runtime MODEL RECIPE IMAGE\n";
    return 2;
  }
  const bw::DetectorOptions options{.recipe = argv[2]};

  // 1. Load the network, and describe its inputs and outputs. An input may be written by hand:
  //    {"images", bw::DataType::float32, bw::Shape{1, 3, 416, 416}}
  const bw::InferenceSession runtime(argv[1]);
  std::vector<std::string> output_names;
  for (const bw::TensorInfo& output : runtime.outputs()) output_names.push_back(output.name);
  const bw::Preprocessor preprocess(runtime.inputs(), options);
  const bw::Head head(output_names, options);

  const bw::Image image = bw::read_image(argv[3]);
  const bw::Preprocessed prepared = preprocess(image.view());

  // 2. Run it. Each input is contiguous: data() and byte_size() are all that an upload needs.
  std::vector<bw::TensorView> views;
  views.reserve(prepared.inputs.size());
  for (const bw::Tensor& input : prepared.inputs) views.push_back(input.view());
  const std::vector<bw::Tensor> results = runtime.run(views);

  // 3. Point at its results, wherever they lie in host memory. Padded rows need only strides.
  views.clear();
  for (const bw::Tensor& result : results)
    views.push_back({result.type(), result.data(), result.shape()});

  const bw::Detections found = head(views, prepared.placement);
  for (size_t i = 0; i < found.size(); ++i) {
    for (const float coordinate : found.xyxy[i]) std::cout << coordinate << ' ';
    std::cout << found.confidence[i] << ' ' << found.labels[i] << '\n';
  }
  return 0;
} catch (const bw::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
