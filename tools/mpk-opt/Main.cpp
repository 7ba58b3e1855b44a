#include "passes/Passes.h"
#include "support/Error.h"
#include "support/FileLedger.h"
#include "support/Files.h"

#include <llvm/Support/InitLLVM.h>
#include <llvm/Support/MemoryBuffer.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Pass/PassInstrumentation.h>
#include <mlir/Support/FileUtilities.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>
#include <mlir/Transforms/Passes.h>

namespace mpk {
namespace {

template <typename Op>
bool holds(mlir::Operation *root) {
  return root->walk<mlir::WalkOrder::PreOrder>([](Op) { return mlir::WalkResult::interrupt(); })
      .wasInterrupted();
}

/// MLIR runs a nested pass once for each op of its kind, so with none it succeeds unseen.
struct RequireSubjects : mlir::PassInstrumentation {
  void runBeforePass(mlir::Pass *pass, mlir::Operation *op) override {
    std::string passes;
    llvm::raw_string_ostream stream(passes);
    pass->printAsTextualPipeline(stream);
    const char *lack = nullptr;
    // A network passes through mpk-fuse unchanged, as it does in the compiler.
    if (llvm::StringRef(passes).contains("graph.model(") && !holds<graph::ModelOp>(op) &&
        !holds<graph::NetworkOp>(op))
      lack = "graph.model; `mpkc compile --emit graph-ir` writes a decoder's";
    else if (llvm::StringRef(passes).contains("task.program(") && !holds<task::ProgramOp>(op))
      lack = "task.program; --mpk-tile or --mpk-pipeline makes one from a graph";
    if (!lack)
      return;
    emitError(op->getLoc()) << "cannot run " << passes << ": there is no " << lack;
    signalPassFailure(pass);
  }
};

mlir::MlirOptMainConfig configFromOptions() {
  auto given = mlir::MlirOptMainConfig::createFromCLOptions();
  mlir::MlirOptMainConfig config = given;
  return config.setPassPipelineSetupFn([given](mlir::PassManager &manager) {
    manager.addInstrumentation(std::make_unique<RequireSubjects>());
    return given.setupPassPipeline(manager);
  });
}

/// MLIR's own driver empties the output first, and removes it after a failure.
mlir::LogicalResult run(const std::string &input, const std::string &output,
                        mlir::DialectRegistry &registry) {
  mlir::MlirOptMainConfig config = configFromOptions();
  if (output != "-")
    reserveOutput(output);
  noteInput(input == "-" ? "/dev/stdin" : input);
  std::string problem;
  std::unique_ptr<llvm::MemoryBuffer> source =
      config.shouldShowDialects() || config.shouldListPasses()
          ? llvm::MemoryBuffer::getMemBuffer("")
          : mlir::openInputFile(input, &problem);
  if (!source)
    throw BadInput("{}", problem);
  if (output == "-")
    return MlirOptMain(llvm::outs(), std::move(source), registry, config);
  std::string result;
  llvm::raw_string_ostream stream(result);
  if (failed(MlirOptMain(stream, std::move(source), registry, config)))
    return mlir::failure();
  writeFile(output, result);
  return mlir::success();
}

} // namespace
} // namespace mpk

int main(int argc, char **argv) try {
  llvm::InitLLVM initialised(argc, argv);
  mlir::DialectRegistry registry;
  registry.insert<mlir::arith::ArithDialect, mlir::linalg::LinalgDialect, mlir::math::MathDialect,
                  mlir::tensor::TensorDialect, mpk::graph::GraphDialect, mpk::task::TaskDialect>();
  mlir::registerTransformsPasses();
  mpk::registerPasses();
  auto [input, output] = mlir::registerAndParseCLIOptions(
      argc, argv, "Runs mpkc's passes on graph and task IR\n", registry);
  return mlir::asMainReturnCode(mpk::run(input, output, registry));
} catch (const std::exception &error) {
  llvm::errs() << "mpk-opt: error: " << error.what() << "\n";
  return dynamic_cast<const mpk::BadInput *>(&error) ? 2 : 1;
}
