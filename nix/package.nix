# The `toolkit` command, in a virtual environment of the wheels that the tests run against.
#
# nixpkgs' own Python packages lag behind what pyproject.toml asks for, so none is used at run time.
{
  lib,
  stdenv,
  autoPatchelfHook,
  fetchPypi,
  python313,
  bash,
  bubblewrap,
  coreutils,
  diffutils,
  findutils,
  gawk,
  gcc,
  gitMinimal,
  gnugrep,
  gnumake,
  gnupatch,
  gnused,
  gnutar,
  go,
  gzip,
  jdk_headless,
  nodejs,
  rustc,
  sbcl,
  util-linux,
  zlib,
  src,
  withBubblewrap ? stdenv.hostPlatform.isLinux,
  withCompilers ? false,
}:
let
  python = python313;
  pins = lib.importJSON ./wheels.json;
  fetchWheel =
    pin:
    fetchPypi (
      pin
      // {
        format = "wheel";
        dist = pin.python;
      }
    );

  # The interpreters, and the commands that a sandbox cannot take from /usr/bin on NixOS.
  tools = lib.optionals withBubblewrap [
    bash
    bubblewrap
    coreutils
    diffutils
    findutils
    gawk
    gitMinimal
    gnugrep
    gnumake
    gnupatch
    gnused
    gnutar
    gzip
    nodejs
    python
    sbcl
    util-linux
  ];

  compilers = lib.optionals withCompilers [
    gcc
    go
    jdk_headless
    rustc
  ];

  # The libraries of images/lisp/Dockerfile, and all that they need.
  lispLibraries =
    let
      entries = map (library: {
        key = library.outPath;
        inherit library;
      });
    in
    map (entry: entry.library) (
      builtins.genericClosure {
        startSet = entries (
          with sbcl.pkgs;
          [
            alexandria
            bordeaux-threads
            cl-ppcre
            closer-mop
            fiveam
            iterate
            split-sequence
            trivial-gray-streams
            yason
          ]
        );
        operator = entry: entries entry.library.lispLibs;
      }
    );

  # PyPI's wheels expect the system to have these, and nixpkgs' Python looks in no system folder.
  wheelLibraries = lib.makeLibraryPath [
    stdenv.cc.cc.lib
    zlib
  ];
in
stdenv.mkDerivation {
  pname = "polyglot-sandbox-toolkit";
  version = builtins.head (
    builtins.match ''.*__version__ = "([^"]+)".*'' (builtins.readFile ../toolkit/__init__.py)
  );
  inherit src;

  wheels = map fetchWheel (pins.pure ++ pins.systems.${stdenv.hostPlatform.system});
  nativeBuildInputs = [
    python
    python.pkgs.hatchling
  ]
  ++ lib.optionals stdenv.hostPlatform.isLinux [ autoPatchelfHook ];
  buildInputs = lib.optionals stdenv.hostPlatform.isLinux [ stdenv.cc.cc.lib ];

  # Without a build phase of its own, stdenv would run `make`.
  buildPhase = ''
    python -m hatchling build --target wheel --directory dist
  '';

  # The command sets its own variables. Behind a wrapper it would give an MCP client the wrong path.
  installPhase = ''
    python -m venv --without-pip "$out/libexec/toolkit"
    site=$out/libexec/toolkit/${python.sitePackages}
    for wheel in $wheels dist/*.whl; do
      python -m zipfile --extract "$wheel" "$site"
    done
    # The store resets each file's time, so bytecode that is checked by time would never be used.
    python -m compileall -q --invalidation-mode unchecked-hash "$site"

    mkdir "$out/bin"
    cat >"$out/bin/toolkit" <<EOF
    #!$out/libexec/toolkit/bin/python -I
    import os
    from toolkit.__main__ import main
    ${lib.optionalString withBubblewrap ''
      os.environ["PATH"] = "${lib.makeBinPath (tools ++ compilers)}:" + os.environ.get("PATH", os.defpath)
      os.environ.setdefault("TOOLKIT_BACKEND", "bubblewrap")
    ''}
    if __name__ == "__main__":
        main()
    EOF
    chmod +x "$out/bin/toolkit"
  ''
  + lib.optionalString withBubblewrap ''
    # ASDF looks here after a user's own systems, as it looks in /usr/share in the image.
    mkdir -p "$out/share/common-lisp/source"
    cp -rL --no-preserve=mode ${toString lispLibraries} "$out/share/common-lisp/source"

    # The bubblewrap backend gives these variables to each sandbox of the runtime.
    cat >"$out/libexec/toolkit/sandbox-env.json" <<EOF
    {
      "lisp": {"XDG_DATA_DIRS": "$out/share"},
      "python": {"LD_LIBRARY_PATH": "${wheelLibraries}"}
    }
    EOF
  '';

  dontStrip = true;
  # The scripts in images/ also run in containers, which have no Nix store.
  dontPatchShebangs = true;

  passthru = { inherit python tools; };
  meta = {
    description = "Run unvetted Lisp, Lua, JavaScript and Python in sandboxes with enforced limits";
    license = lib.licenses.mit;
    mainProgram = "toolkit";
  };
}
