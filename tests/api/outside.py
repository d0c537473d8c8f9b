"""Usage: outside.py BUILD. Builds projects against the installed tree, after moving it."""
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BUILD = Path(sys.argv[1]).resolve()
HERE = Path(__file__).resolve().parent
VERSION = os.environ["VERSION"]
STRICT = ["-std=c++20", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
MAIN = """#include <stdio.h>
#include <weft/weft.h>
int main(void) { return printf("%s %s %d", WEFT_VERSION, weft_version(), weft_active()) < 0; }
"""
# Before the plug-in, the process has no C++ runtime.
LOADER = """#include <dlfcn.h>
#include <weft/weft.h>
int main(int argc, char **argv) {
    return !weft_active() || ((int (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "check"))();
}
"""
PLUG_IN = """#include <exception>
#include <weft/weft.h>
extern "C" int check() {
    weft_gen *gen;
    auto body = [](weft_gen *self, void *) {
        try { throw 1; } catch (int) { weft_gen_yield(self, 0); }
    };
    return weft_gen_new(&gen, body, 0, 0) || weft_gen_next(gen, 0) || std::current_exception();
}
"""


class Outside(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        subprocess.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet", "--destdir",
                        scratch / "staged"], check=True)
        cls.root = (scratch / "staged").rename(scratch / "moved")
        [cls.library] = cls.root.rglob("libweft.so")
        [header] = cls.root.rglob("weft.hpp")
        cls.include = header.parents[1]

    def setUp(self):
        self.project = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_here(self, *command, **variables):
        result = subprocess.run(command, cwd=self.project, text=True, timeout=250, check=False,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                                env={"PATH": os.environ["PATH"], **variables})
        self.assertEqual(result.returncode, 0, result.stdout)
        return result.stdout

    def write(self, **files):
        for name, text in files.items():
            (self.project / name.replace("_", ".")).write_text(text)

    def test_cmake(self):
        self.write(main_c=MAIN, CMakeLists_txt="""cmake_minimum_required(VERSION 3.19)
            project(outside C)
            foreach(wrong 0.99 1 0.0...<0.1)
              find_package(weft ${wrong} QUIET)
              if(weft_FOUND)
                message(FATAL_ERROR "${weft_VERSION} was taken for ${wrong}")
              endif()
            endforeach()
            find_package(weft 0.1...<2 REQUIRED)
            find_package(weft 0.1 REQUIRED)
            find_package(weft REQUIRED)
            add_executable(main main.c)
            target_link_libraries(main weft::weft)""")
        self.run_here("cmake", "-GNinja", "-Bbuild", f"-DCMAKE_PREFIX_PATH={self.include.parent}")
        self.run_here("ninja", "-Cbuild")
        self.assertEqual(self.run_here("build/main"), f"{VERSION} {VERSION} 1")

    def test_meson_and_clang(self):
        shutil.copy(next(self.root.rglob("worker_pool.cc")), self.project)
        self.write(meson_build=f"""project('outside', 'cpp', default_options: 'buildtype=plain')
            executable('main', 'worker_pool.cc', cpp_args: {STRICT},
              dependencies: dependency('weft', version: '{VERSION}'))""")
        self.run_here("meson", "setup", "build", CXX="clang++", PKG_CONFIG_SYSROOT_DIR=self.root,
                      PKG_CONFIG_PATH=self.library.parent / "pkgconfig")
        self.run_here("ninja", "-Cbuild")
        self.assertEqual(self.run_here("build/main", LD_LIBRARY_PATH=self.library.parent),
                         "the jobs add up to 5050\n")

    def test_neither_compiler_warns_of_any_template(self):
        for compiler in "g++", "clang++":
            said = self.run_here(compiler, "-fsyntax-only", *STRICT, "-Wno-error",
                                 f"-I{self.include}", f"-I{HERE.parent}/compat", HERE / "cxx.cc")
            self.assertNotRegex(said, r"weft/\w+\.h(pp)?:\d+:\d+: warning")

    def test_a_plug_in_brings_exceptions_to_a_generator(self):
        self.write(loader_c=LOADER, plugin_cc=PLUG_IN)
        flags = [f"-I{self.include}", self.library]
        self.run_here("cc", "loader.c", *flags, "-o", "loader")
        self.run_here("c++", "-shared", "-fPIC", "plugin.cc", *flags, "-o", "plugin.so")
        self.run_here("./loader", "./plugin.so", LD_LIBRARY_PATH=self.library.parent)


unittest.main(argv=sys.argv[:1])
