#ifndef MPK_MODELS_QUANTIZATION_H
#define MPK_MODELS_QUANTIZATION_H

#include "models/Config.h"
#include "runtime/formats/WeightStore.h"
#include "runtime/quant/StoredFormat.h"

namespace mpk::models {

/// What a config's `quantization_config` says of the checkpoint's matrices.
class Quantization {
public:
  /// Throws BadInput, naming the key, for a setting that is not supported.
  explicit Quantization(const Config &config);

  struct Tensor {
    std::string name;
    ElementType type;
    Shape shape;
  };
  struct Matrix {
    quant::StoredFormat format;
    /// In the format's order.
    std::vector<Tensor> tensors;
    /// Names that may be stored beside them, and that weight-only arithmetic has no use for.
    std::vector<std::string> unneeded;
  };

  /// The matrix of a linear module, such as `model.layers.0.mlp.up_proj`, if it is quantised. With
  /// a `store`, its tensors decide, and are checked. Without one, the config does.
  std::optional<Matrix> find(const std::string &module, int64_t rows, int64_t depth,
                             const WeightStore *store) const;

private:
  struct Settings;

  /// Null for a checkpoint that is not quantised.
  std::shared_ptr<const Settings> settings;
};

} // namespace mpk::models

#endif
