# shellcheck shell=bash
# Builds container images without a container engine. A staging folder holds layers and configurations, named by their
# digests, and becomes an archive in the format of `docker save`.

: "${hack:?}" "${cache:?}"
source "$hack/lib/versions.sh"

os_release=bookworm
os_packages=openjdk-17-jre-headless,python3,procps,tini
# A change to the recipe gives a new name, so a stale archive is never used.
images_name=images-$(cat "$hack"/lib/{images.sh,spark-entrypoint} - <<<"$spark_version $spark_3_version" | cksum | cut -d ' ' -f 1)

# store STAGE FILE: moves FILE in and prints its digest.
store() {
  local digest
  digest=$(openssl dgst -sha256 -r "$2") || return
  mv "$2" "$1/${digest%% *}" && echo "${digest%% *}"
}

# add_layer STAGE TAR_ARGUMENT...: prints the layer's digest.
add_layer() {
  tar --create --numeric-owner --file "$1/layer" "${@:2}" && store "$1" "$1/layer"
}

# add_image STAGE NAME ENTRYPOINT_JSON USER LAYER...
add_image() {
  local stage=$1 name=$2 entrypoint=$3 user=$4 architecture config
  shift 4
  architecture=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  jq -n --arg architecture "$architecture" --argjson entrypoint "$entrypoint" --arg user "$user" '{
    os: "linux", architecture: $architecture,
    rootfs: {type: "layers", diff_ids: ($ARGS.positional | map("sha256:" + .))},
    config: {
      Entrypoint: $entrypoint, User: $user,
      Env: ["PATH=/opt/spark/bin:/usr/local/bin:/usr/bin:/bin", "SPARK_HOME=/opt/spark", "LANG=C.UTF-8"]
    }
  }' --args "$@" >"$stage/config"
  config=$(store "$stage" "$stage/config")
  jq -n --arg name "$name" --arg config "$config" '{RepoTags: [$name], Config: $config, Layers: $ARGS.positional}' \
    --args "$@" >>"$stage/.images"
}

# image_archive STAGE: writes the archive to standard output.
image_archive() {
  jq --slurp . "$1/.images" >"$1/manifest.json"
  (cd "$1" && tar --create -- *)
}

# folder_image STAGE NAME ROOTFS ENTRYPOINT_JSON [USER]
folder_image() {
  local layer
  [[ -d $3 ]] || die "$3 is not a folder"
  [[ $(jq 'type == "array" and all(type == "string")' 2>/dev/null <<<"$4") == true ]] ||
    die "the entry point must be a JSON array of strings, such as '[\"/bin/app\"]', not '$4'"
  layer=$(add_layer "$1" --directory "$3" .)
  add_image "$1" "$2" "$4" "${5:-}" "$layer"
}

add_pause_image() {
  local stage=$1 root=$2
  mkdir -p "$root"/{bin,tmp}
  chmod 1777 "$root/tmp"
  cp "$(command -v busybox)" "$root/bin/"
  chroot "$root" /bin/busybox --install -s /bin || die "the pause image needs a static busybox; install busybox-static"
  folder_image "$stage" sparkwarden.test/pause:1 "$root" '["/bin/sh", "-c", "trap \"exit 0\" TERM INT; sleep inf & wait"]'
}

# The slow part, so it is cached apart from the images.
build_os() {
  say "Building a Debian $os_release layer with Java and Python"
  # Its mounts stay in a namespace, so an interruption leaves none behind.
  TMPDIR=$1 unshare --mount mmdebstrap --mode=root --variant=essential --include=$os_packages \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' $os_release "$1/layer.tar"
}

build_archive() (
  local stage=$1/stage root=$1/root os_name os spark version
  umask 022
  os_name=os-$os_release-$(cksum <<<$os_packages | cut -d ' ' -f 1)
  use_tools spark spark-3.5 jq openssl
  cached "$os_name" build_os
  say "Building the node's images"
  mkdir "$stage"
  add_pause_image "$stage" "$root/pause"
  ln "$cache/$os_name/layer.tar" "$stage/layer"
  os=$(store "$stage" "$stage/layer")
  install -D "$hack/lib/spark-entrypoint" "$root/spark/opt/entrypoint.sh"
  for version in "$spark_3_version" "$spark_version"; do
    spark=$(add_layer "$stage" --mode=a+rX --directory "$root/spark" opt \
      --directory "$cache" --transform "s,^spark-$version,opt/spark," "spark-$version")
    add_image "$stage" "sparkwarden.test/spark:$version" '["/opt/entrypoint.sh"]' '' "$os" "$spark"
  done
  image_archive "$stage" >"$1/images.tar"
  rm -rf "$stage" "$root"
)

build_images() { cached "$images_name" build_archive; }
