import os

import lit.formats

parameters = lit_config.params

config.name = "mpkc"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(parameters["build"], "test", "lit")
config.environment["PATH"] = os.pathsep.join(
    [os.path.join(parameters["build"], "bin"), parameters["llvm"], os.environ["PATH"]]
)
