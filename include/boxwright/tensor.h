#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

namespace boxwright {

/// Element types, numbered as in ONNX.
enum class DataType : int {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  bfloat16 = 16,
};

/// Bytes per element; 0 for a type that is not listed above.
size_t size_of(DataType type);

/// NumPy's name for the type, such as "float32".
std::string_view name_of(DataType type);

/// The DataType that stores a C++ type.
template <class T>
inline constexpr DataType kDataTypeOf = std::is_same_v<T, float>      ? DataType::float32
                                        : std::is_same_v<T, double>   ? DataType::float64
                                        : std::is_same_v<T, bool>     ? DataType::boolean
                                        : std::is_same_v<T, int8_t>   ? DataType::int8
                                        : std::is_same_v<T, int16_t>  ? DataType::int16
                                        : std::is_same_v<T, int32_t>  ? DataType::int32
                                        : std::is_same_v<T, int64_t>  ? DataType::int64
                                        : std::is_same_v<T, uint8_t>  ? DataType::uint8
                                        : std::is_same_v<T, uint16_t> ? DataType::uint16
                                        : std::is_same_v<T, uint32_t> ? DataType::uint32
                                        : std::is_same_v<T, uint64_t> ? DataType::uint64
                                                                      : DataType::undefined;

using Shape = std::vector<int64_t>;

/// A dimension that is not known until the model runs.
inline constexpr int64_t kUnknownDim = -1;

/// Elements that someone else owns, in any layout.
struct TensorView {
  DataType type = DataType::undefined;
  const void* data = nullptr;
  Shape shape = {};
  /// Distance between neighbours along each axis, in elements. Empty means row-major.
  std::vector<int64_t> strides = {};
};

/// A row-major array. Copies share the elements.
class Tensor {
 public:
  Tensor() = default;

  /// Allocates uninitialised elements, aligned to 64 bytes. Throws if they exceed the size limit.
  Tensor(DataType type, Shape shape);

  /// Shares elements that `data` keeps alive.
  Tensor(DataType type, Shape shape, std::shared_ptr<void> data);

  /// Gathers a view into new row-major storage.
  static Tensor copy_of(const TensorView& view);

  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  size_t rank() const { return shape_.size(); }
  int64_t size() const { return size_; }
  size_t byte_size() const { return static_cast<size_t>(size_) * size_of(type_); }

  const void* data() const { return data_.get(); }
  void* data() { return data_.get(); }

  /// The elements. Throws unless T is their type.
  template <class T>
  std::span<const T> values() const {
    expect_type(kDataTypeOf<T>);
    return {static_cast<const T*>(data()), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<T> values() {
    expect_type(kDataTypeOf<T>);
    return {static_cast<T*>(data()), static_cast<size_t>(size_)};
  }

  /// The same elements under another shape of the same size.
  Tensor reshaped(Shape shape) const;

  TensorView view() const { return {type_, data(), shape_, {}}; }

 private:
  void expect_type(DataType expected) const;

  DataType type_ = DataType::undefined;
  Shape shape_;
  int64_t size_ = 0;
  std::shared_ptr<void> data_;
};

}  // namespace boxwright
