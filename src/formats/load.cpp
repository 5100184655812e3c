#include "formats/load.h"

#include <array>
#include <string_view>

#include "core/error.h"
#include "core/file.h"
#include "formats/caffe/read.h"
#include "formats/onnx/read.h"
#include "formats/tensorflow/read.h"
#include "formats/tensorflow/recognize.h"
#include "formats/tflite/read.h"

namespace boxwright {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;

  bool is_in(std::string_view content) const { return has_at(content, offset, bytes); }
};

constexpr Signature kTfliteSignature{4, "TFL3"};

struct ForeignFormat {
  Signature signature;
  std::string_view description;
};

constexpr std::string_view kPickle = "a pickle, such as a PyTorch checkpoint; export it to ONNX";
constexpr std::string_view kPicture = "an image or a video; check the order of the arguments";

constexpr std::array kForeignFormats = std::to_array<ForeignFormat>({
    {{0, "PK\x03\x04"}, "a zip archive, such as a PyTorch checkpoint; export the model to ONNX"},
    {{0, "\x80\x02"}, kPickle},
    {{0, "\x80\x03"}, kPickle},
    {{0, "\x80\x04"}, kPickle},
    {{0, "\x80\x05"}, kPickle},
    {{4, "\0\0\0\0{\""sv}, "a safetensors file, which has no graph; export the model to ONNX"},
    {{0, "\x89HDF"}, "an HDF5 file, such as a Keras model; export it to ONNX or TFLite"},
    {{4, "ORTM"}, "in ONNX Runtime's own format; use the .onnx file that it was made from"},
    {{0, "\x1F\x8B"}, "a gzip archive; unpack it first"},
    {{0, "\xFF\xD8\xFF"}, kPicture},
    {{0, "\x89PNG"}, kPicture},
    {{0, "RIFF"}, kPicture},
    {{4, "ftyp"}, kPicture},
});

void refuse_foreign_format(std::string_view start) {
  if (kTfliteSignature.is_in(start)) return;
  for (const auto& [signature, description] : kForeignFormats) {
    if (signature.is_in(start)) fail(ErrorKind::unsupported, "this is {}", description);
  }
}

/// ONNX has no signature, but a file starts with the protobuf key of one of ModelProto's fields:
/// nearly always the IR version.
bool may_be_onnx(std::string_view content) {
  return "\x08\x12\x1A\x3A\x42"sv.find(content.front()) != std::string_view::npos;
}

Model read_any_model(std::span<const std::byte> bytes, const std::filesystem::path& path) {
  if (const auto problem = describe_failed_download(bytes)) fail("{}", *problem);
  const std::string_view content = as_text(bytes);
  if (caffe::is_model(content)) return caffe::read_model(content, path);
  refuse_foreign_format(content);
  if (may_be_onnx(content)) return onnx::read_model(content, path);
  fail(ErrorKind::unsupported,
       "this is not an ONNX, Caffe, TensorFlow or TFLite model; export or convert it to one");
}

}  // namespace

Model load_model(const std::filesystem::path& path, const ModelPart& part) {
  tensorflow::refuse_unfrozen_path(path);
  const std::vector<std::byte> content =
      read_file(path, limits::kModelFileBytes, refuse_foreign_format);
  return with_context(path.native(), [&] {
    const std::string_view text = as_text(content);
    // These readers look only at the part, so the rest may be unsupported.
    if (kTfliteSignature.is_in(text)) return tflite::read_model(text, part);
    if (tensorflow::is_graph_def(text)) return tensorflow::read_model(text, part);
    tensorflow::refuse_unfrozen_content(text);
    Model model = read_any_model(content, path);
    cut(model.graph, part);
    return model;
  });
}

}  // namespace boxwright
