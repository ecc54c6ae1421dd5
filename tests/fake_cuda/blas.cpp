// The part of cuBLASLt that Troupe calls: column-major D = Aᵀ · B + beta · C.
#include <cublasLt.h>

#include "kernels/dtype.hpp"
#include "tests/fake_cuda/world.hpp"

using namespace troupe;
using namespace troupe::fake;

namespace {

struct Layout {
  DType type;
  std::size_t rows;
  std::size_t columns;
  std::size_t stride;

  bool holds(const void* data) const {
    return reinterpret_cast<std::uintptr_t>(data) % 16 == 0 &&
           is_on_card(data, bytes_of(type, (columns - 1) * stride + rows));
  }

  /// Without the padding.
  std::vector<float> read(const void* data) const {
    std::vector<float> values(rows * columns);
    for (std::size_t index = 0; index < values.size(); ++index) {
      const std::size_t at = bytes_of(type, index / rows * stride + index % rows);
      values[index] = read_value(type, static_cast<const char*>(data) + at);
    }
    return values;
  }
};

struct Operation {
  std::int32_t transpose_a = CUBLAS_OP_N;
};

template <class Handle, class Object>
cublasStatus_t make(Handle* handle, Object object) {
  *handle = reinterpret_cast<Handle>(new Object(object));
  return CUBLAS_STATUS_SUCCESS;
}

template <class Object>
cublasStatus_t destroy(void* handle) {
  delete static_cast<Object*>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

/// Sums in runs of 16, as the shim's tensor cores do.
float dot(const float* a, const float* b, std::size_t begin, std::size_t end) {
  float sum = 0;
  for (std::size_t first = begin; first < end; first += 16) {
    float run = 0;
    for (std::size_t k = first; k < std::min(end, first + 16); ++k) run += a[k] * b[k];
    sum += run;
  }
  return sum;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) {
  return "as the fake library was told";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return make(handle, current_card());
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return destroy<int>(handle);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          std::uint64_t rows, std::uint64_t columns,
                                          std::int64_t stride) {
  const DType stored = type == CUDA_R_32F   ? DType::f32
                       : type == CUDA_R_16F ? DType::f16
                                            : DType::bf16;
  return make(layout, Layout{stored, rows, columns, static_cast<std::size_t>(stride)});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  require(compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F, "sums are FP32");
  return make(operation, Operation{});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy<Operation>(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, std::size_t bytes) {
  require(attribute == CUBLASLT_MATMUL_DESC_TRANSA && bytes == 4, "only A is transposed");
  reinterpret_cast<Operation*>(operation)->transpose_a = *static_cast<const std::int32_t*>(value);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return make(preference, 0);
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<int>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t /*preference*/,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* /*value*/, std::size_t bytes) {
  require(attribute != CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES && bytes == 4,
          "no workspace is allowed");
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t, int most,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* found) {
  const Call call(__func__);
  for (*found = 0; *found < std::min(most, 4); ++*found) {
    results[*found] = {.algo = {{*found < world().machine.inexact_algorithms}}};
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* /*workspace*/,
                              std::size_t /*bytes*/, cudaStream_t stream) {
  const Call call(__func__);
  if (call.injected != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
  const auto left = *reinterpret_cast<Layout*>(a_layout);
  const auto right = *reinterpret_cast<Layout*>(b_layout);
  const auto out = *reinterpret_cast<Layout*>(d_layout);
  require(*reinterpret_cast<int*>(handle) == current_card(), "a handle stays on its card");
  require(reinterpret_cast<Operation*>(operation)->transpose_a == CUBLAS_OP_T &&
              left.rows == right.rows && out.rows == left.columns && out.columns == right.columns &&
              left.type == right.type && out.type == DType::f32,
          "the shapes and types of a product agree");
  require(c == d && c_layout == d_layout && *static_cast<const float*>(alpha) == 1,
          "a product is in place and not scaled");
  require(left.holds(a) && right.holds(b) && out.holds(d), "operands are aligned and on the card");

  const float kept = *static_cast<const float*>(beta);
  const std::size_t split = algorithm->data[0] != 0 ? left.rows / 2 + 1 : 0;
  const auto multiply = [=] {
    const std::vector<float> matrix = left.read(a);
    const std::vector<float> input = right.read(b);
    for (std::size_t column = 0; column < out.columns; ++column) {
      const float* values = &input[column * right.rows];
      for (std::size_t row = 0; row < out.rows; ++row) {
        const float* weights = &matrix[row * left.rows];
        const float sum = dot(weights, values, 0, split) + dot(weights, values, split, left.rows);
        float& result = static_cast<float*>(d)[column * out.stride + row];
        result = kept == 0 ? sum : sum + kept * result;
      }
    }
  };
  world().enqueue(stream, {multiply});
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
