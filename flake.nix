{
  description = "Run unvetted Lisp, Lua, JavaScript and Python in sandboxes with enforced limits";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs =
    { self, nixpkgs }:
    let
      inherit (nixpkgs) lib;
      systems = builtins.attrNames (lib.importJSON ./nix/wheels.json).systems;
      forEachSystem =
        make: lib.genAttrs systems (system: make nixpkgs.legacyPackages.${system} self.packages.${system});
    in
    {
      packages = forEachSystem (
        pkgs: ours:
        {
          default = pkgs.callPackage ./nix/package.nix { src = self; };
          mcp = pkgs.writeShellScriptBin "toolkit-mcp" ''exec ${lib.getExe ours.default} serve "$@"'';
        }
        // lib.optionalAttrs pkgs.stdenv.hostPlatform.isLinux {
          # The compilers would make `nix run` several times as large.
          compilers = ours.default.override { withCompilers = true; };

          # A container may make no namespaces, so this server starts its sandboxes on an engine.
          image = pkgs.dockerTools.buildLayeredImage {
            name = "toolkit-server";
            tag = "nix";
            extraCommands = "mkdir -m 1777 tmp";
            config = {
              Entrypoint = [
                (lib.getExe (ours.default.override { withBubblewrap = false; }))
                "serve"
              ];
              Env = [ "HOME=/tmp" ];
              User = "1000:1000";
            };
          };
        }
      );

      checks = forEachSystem (
        pkgs: ours: {
          # Nix's own sandbox may forbid one inside it, so this evaluates no code.
          starts = pkgs.runCommand "toolkit-starts" { } ''
            export HOME=$TMPDIR
            ${lib.getExe ours.default} --version | grep --fixed-strings ${ours.default.version}
            ${lib.getExe ours.mcp} </dev/null
            touch $out
          '';
        }
      );

      devShells = forEachSystem (
        pkgs: ours: {
          default = pkgs.mkShell {
            packages = ours.default.tools ++ [
              ours.default.python
              pkgs.actionlint
              pkgs.docker-client
              pkgs.git
              pkgs.lua5_4
              pkgs.lua54Packages.luacheck
              pkgs.shellcheck
            ];
          };
        }
      );
    };
}
