#pragma once

#include <gmock/gmock.h>

#include <string>

#include "boxwright/error.h"

namespace boxwright::test {

/// The message of the Error that `body` throws, for use with HasSubstr.
template <class Body>
std::string error_of(const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace boxwright::test
