#pragma once

#include <stdexcept>
#include <string>

namespace boxwright {

enum class ErrorKind {
  invalid_input,   ///< A model, image, recipe or argument is malformed.
  unsupported,     ///< It is well formed, but needs something that boxwright lacks.
  limit_exceeded,  ///< It is larger than a limit; the message says how to raise that.
  not_found,       ///< A file does not exist.
  io,              ///< A file could not be read, written or fetched.
};

/// Thrown for all bad input. The message names the file, the place in it and the cause.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace boxwright
