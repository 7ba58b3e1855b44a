#ifndef MPK_TEST_MODELS_IMPORTING_H
#define MPK_TEST_MODELS_IMPORTING_H

#include "models/Models.h"
#include "support/Files.h"
#include "test/support/TestSupport.h"

#include <gmock/gmock.h>
#include <mlir/Support/DebugStringHelper.h>
#include <nlohmann/json.hpp>

namespace mpk::test {

using Module = mlir::OwningOpRef<mlir::ModuleOp>;

class Importing : public testing::Test {
protected:
  Module importText(const std::string &config, const WeightStore *weights = nullptr) {
    return importCheckpoint(context, JsonValue::parse(config, "config.json"), weights);
  }

  /// A small model, by default a Llama, with the members in `changes`.
  Module import(const std::string &changes, const WeightStore *weights = nullptr) {
    auto config =
        nlohmann::json::parse(R"({"model_type": "llama", "vocab_size": 10, "hidden_size": 16,
        "intermediate_size": 12, "num_hidden_layers": 2, "num_attention_heads": 4,
        "num_key_value_heads": 2, "max_position_embeddings": 8192})");
    config.update(nlohmann::json::parse("{" + changes + "}"));
    return importText(config.dump(), weights);
  }

  static std::string print(const Module &module) {
    return mlir::debugString(*module.get().getOperation());
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
};

} // namespace mpk::test

#endif
