#pragma once

#include <reel/backends/cuda/neural/matmul_form.hpp>

namespace reel::cuda {

/// The source of a matmul that ends in that function of joiner_tiles.cuh, or in none.
inline std::string joiner_source(const call::Matmul& call, const std::string& finish) {
  const std::string step =
      finish.empty() ? "" : "joiner::" + finish + "<Form::Type>(more, product)";
  return "#include <reel/backends/cuda/losses/joiner_tiles.cuh>\n" +
         matmul_source(call, "", "JoinerArguments", step.c_str());
}

}  // namespace reel::cuda
