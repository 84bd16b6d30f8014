# The flake of a stand-in for nixpkgs: only the names and arguments that we use, and nothing that builds.
# It finds slips in our own expressions. It says nothing about the real nixpkgs.
{
  outputs =
    { self }:
    let
      inherit (builtins) concatStringsSep listToAttrs;

      lib = {
        genAttrs =
          names: make:
          listToAttrs (
            map (name: {
              inherit name;
              value = make name;
            }) names
          );
        getExe = package: "${package}/bin/${package.meta.mainProgram}";
        importJSON = path: builtins.fromJSON (builtins.readFile path);
        licenses.mit = "MIT";
        makeBinPath = packages: concatStringsSep ":" (map (package: "${package}/bin") packages);
        makeLibraryPath = packages: concatStringsSep ":" (map (package: "${package}/lib") packages);
        optionalAttrs = wanted: attrs: if wanted then attrs else { };
        optionalString = wanted: text: if wanted then text else "";
        optionals = wanted: list: if wanted then list else [ ];
      };

      packagesFor =
        system:
        let
          make =
            name: attrs:
            derivation (
              {
                inherit name system;
                builder = "/none";
              }
              // attrs
            );
          named = names: lib.genAttrs names (name: make name { });
          isLinux = builtins.match ".*-linux" system != null;
          onlyOnLinux =
            names: if isLinux then named names else lib.genAttrs names (name: throw "${name} needs Linux");

          lisp =
            builtins.mapAttrs
              (name: needs: make "lisp-${name}" { } // { lispLibs = map (need: lisp.${need}) needs; })
              {
                alexandria = [ ];
                asdf-flv = [ ];
                bordeaux-threads = [ "alexandria" ];
                cl-ppcre = [ ];
                closer-mop = [ ];
                fiveam = [
                  "alexandria"
                  "asdf-flv"
                  "trivial-backtrace"
                ];
                iterate = [ ];
                split-sequence = [ ];
                trivial-backtrace = [ ];
                trivial-gray-streams = [ ];
                yason = [ "trivial-gray-streams" ];
              };

          pkgs =
            named [
              "actionlint"
              "bash"
              "coreutils"
              "diffutils"
              "docker-client"
              "findutils"
              "gawk"
              "gcc"
              "git"
              "gitMinimal"
              "gnugrep"
              "gnumake"
              "gnupatch"
              "gnused"
              "gnutar"
              "go"
              "gzip"
              "jdk_headless"
              "lua5_4"
              "nodejs"
              "rustc"
              "shellcheck"
              "zlib"
            ]
            // onlyOnLinux [
              "autoPatchelfHook"
              "bubblewrap"
              "util-linux"
            ]
            // {
              inherit lib;
              lua54Packages = named [ "luacheck" ];
              sbcl = make "sbcl" { } // {
                pkgs = lisp;
              };
              python313 = make "python" { } // {
                pkgs = named [ "hatchling" ];
                sitePackages = "lib/python3.13/site-packages";
              };
              callPackage =
                path: given:
                let
                  package = import path;
                in
                package (builtins.intersectAttrs (builtins.functionArgs package) pkgs // given)
                // {
                  override = more: pkgs.callPackage path (given // more);
                };
              stdenv = {
                hostPlatform = { inherit isLinux system; };
                cc.cc = onlyOnLinux [ "lib" ];
                mkDerivation =
                  { meta, passthru, ... }@attrs:
                  make attrs.pname (
                    removeAttrs attrs [
                      "meta"
                      "passthru"
                    ]
                  )
                  // passthru
                  // {
                    inherit meta;
                  };
              };
              fetchPypi =
                {
                  pname,
                  version,
                  format,
                  dist,
                  python,
                  abi,
                  platform,
                  sha256,
                }:
                make "${pname}-${version}-${python}-${abi}-${platform}.whl" {
                  outputHashAlgo = "sha256";
                  outputHash = sha256;
                };
              dockerTools.buildLayeredImage =
                {
                  name,
                  tag,
                  extraCommands,
                  config,
                }@attrs:
                make name { json = builtins.toJSON attrs; };
              mkShell = { packages }: make "shell" { inherit packages; };
              runCommand =
                name: attrs: text:
                make name (attrs // { inherit text; });
              writeShellScriptBin = name: text: make name { inherit text; } // { meta.mainProgram = name; };
            };
        in
        pkgs;
    in
    {
      inherit lib;
      legacyPackages = lib.genAttrs [ "aarch64-darwin" "aarch64-linux" "x86_64-linux" ] packagesFor;
    };
}
