use super::*;
use crate::ErrorKind::{InvalidImage, Unsupported};

/// An OCI archive whose one entry is an index, of which it has only this machine's image.
fn oci_archive(annotations: Value) -> (Vec<u8>, Digest) {
    let (config, blobs) = (config(&[layer("a"), layer("b")]), [gzip(&layer("a")), zstd(&layer("b"))]);
    let manifest = manifest(&config, &blobs);
    let index = index(&[("other", b"absent"), (own_architecture(), &manifest)]);
    let mut entry = descriptor(&index);
    entry["annotations"] = annotations;
    let archive = Tar::default().file("./index.json", json!({"manifests": [entry]}).to_string());
    let add = |archive: Tar, blob: &Vec<u8>| archive.file(&format!("blobs/sha256/{}", Digest::of(blob).hex()), blob);
    (blobs.iter().chain([&config, &manifest, &index]).fold(archive, add).finish(), Digest::of(&index))
}

#[test]
fn loads_dockers_archives_with_several_images_and_tags_compressed_or_not() {
    let listed = json!([
        {"Config": "one.json", "RepoTags": ["one:1", "example.com/one"], "Layers": ["a/layer.tar"]},
        {"Config": "two.json", "RepoTags": ["two"], "Layers": ["link/layer.tar", "b/layer.tar"]},
    ]);
    let archive = Tar::default().file("manifest.json", listed.to_string()).symlink("link/layer.tar", "../a/layer.tar");
    let archive = archive.file("a/layer.tar", layer("a")).file("b/layer.tar", layer("b"));
    let archive = archive.file("one.json", config(&[layer("a")])).file("two.json", config(&[layer("a"), layer("b")]));
    let archive = archive.finish();
    for archive in [gzip(&archive), zstd(&archive), archive] {
        let (_folder, store) = new_store();
        let names = store.load(&archive[..], None).unwrap();
        assert_eq!(names, ["docker.io/library/one:1", "example.com/one:latest", "docker.io/library/two:latest"]);
        let two = find(&store, "two").unwrap();
        assert_eq!(contents(&store, &two), ["a", "b"]);
        assert_eq!((two.config.cmd, two.config.volumes), (vec!["serve".to_owned()], vec!["/data".to_owned()]));
        assert_eq!(counts(&store), [2, 2, 0]);
    }
}

#[test]
fn an_oci_archives_image_is_found_by_tag_and_by_digest() {
    for key in ["io.containerd.image.name", "org.opencontainers.image.ref.name"] {
        let ((_folder, store), (archive, digest)) = (new_store(), oci_archive(json!({key: "example.com/app:1"})));
        store.load(&archive[..], None).unwrap();
        for name in ["example.com/app:1", &format!("example.com/app@{digest}")] {
            assert_eq!(contents(&store, &find(&store, name).unwrap()), ["a", "b"]);
        }
        assert!(find(&store, &format!("example.com/other@{digest}")).is_none());
    }
}

#[test]
fn an_archive_with_no_name_needs_one() {
    let only_a_tag = oci_archive(json!({"org.opencontainers.image.ref.name": "latest"})).0;
    for archive in [only_a_tag, docker_archive(&[], &[layer("a")])] {
        let (_folder, store) = new_store();
        assert_fails(store.load(&archive[..], None), InvalidImage, "--name");
        let pinned = format!("app@sha256:{:064}", 0).parse().unwrap();
        assert_fails(store.load(&archive[..], Some(&pinned)), InvalidImage, "takes a tag");
        assert_eq!(store.load(&archive[..], Some(&"a.io/b:1".parse().unwrap())).unwrap(), ["a.io/b:1"]);
    }
}

#[test]
fn a_bad_archive_leaves_the_name_and_the_store_as_they_were() {
    let (_folder, store) = new_store();
    store.load(&docker_archive(&["app"], &[layer("old")])[..], None).unwrap();
    let good = docker_archive(&["app"], &[layer("new")]);
    let mut changed = good.clone();
    changed[1024] = b'N';
    let escaping = Tar::default().file("manifest.json", r#"[{"Config": "c", "RepoTags": ["app"]}]"#);
    for (archive, phrase) in [
        (changed, "its digest is"),
        (good[..1500].to_vec(), "truncated"),
        (gzip(&good)[..100].to_vec(), "damaged"),
        (vec![b'x'; 2000], "not a tar archive"),
        (layer("no image"), "docker save"),
        (escaping.symlink("c", "/etc/hostname").finish(), "lacks its file"),
    ] {
        assert_fails(store.load(&archive[..], None), InvalidImage, phrase);
        assert_eq!(contents(&store, &find(&store, "app").unwrap()), ["old"]);
        assert_eq!(counts(&store), [1, 1, 0]);
    }
}

#[test]
fn the_stack_has_no_layer_twice_and_none_below_an_opaque_root() {
    let (_folder, store) = new_store();
    let opaque = Tar::default().file(".wh..wh..opq", "").file("content", "opaque").finish();
    let layers = [layer("hidden"), opaque, layer("a"), layer("b"), layer("a")];
    store.load(&docker_archive(&["app"], &layers)[..], None).unwrap();
    assert_eq!(contents(&store, &find(&store, "app").unwrap()), ["opaque", "b", "a"]);
}

#[test]
fn an_image_that_cannot_be_unpacked_yet_is_kept_for_later() {
    let (folder, later) = new_store();
    let store = Store::open(folder.path().join("images"), folder.path().join("no-such-binary"));
    store.load(&docker_archive(&["app"], &[layer("a")])[..], None).unwrap();
    assert_fails(store.find_blocking(&"app".parse().unwrap()), Unsupported, "kicksled doctor");
    assert_eq!(contents(&later, &find(&later, "app").unwrap()), ["a"]);
}

#[test]
fn a_folder_that_a_higher_layer_only_implies_keeps_its_mode() {
    use std::os::unix::fs::MetadataExt;
    let (_folder, store) = new_store();
    let lower =
        ["a", "a/kept", "a/untouched", "gone", "hidden", "hidden/inner"].into_iter().fold(Tar::default(), Tar::folder);
    let middle = Tar::default().file("a/kept/file", "").file("gone/file", "").file("hidden/inner/file", "");
    let upper = Tar::default().folder("a").file(".wh.gone", "").folder("hidden").file("hidden/.wh..wh..opq", "");
    store.load(&docker_archive(&["app"], &[lower, middle, upper].map(Tar::finish))[..], None).unwrap();
    let top = store.layers_folder().unwrap().join(&find(&store, "app").unwrap().layers[3]);
    store.prune(false).unwrap();
    let mode = |path| top.join(path).metadata().ok().map(|found| found.mode() & 0o7777);
    assert_eq!(
        ["a", "a/kept", "a/untouched", "gone", "hidden"].map(mode),
        [Some(0o750), Some(0o750), None, None, None]
    );
    store.prune(true).unwrap();
    assert_eq!(counts(&store), [0, 0, 0]);
}
