use super::*;
use crate::ErrorKind::{InUse, NotFound};
use crate::locks::WorkFolder;

fn load(store: &Store, names: &[&str], layers: &[&str]) {
    store.load(&docker_archive(names, &Vec::from_iter(layers.iter().map(|it| layer(it))))[..], None).unwrap();
}

#[test]
fn looking_in_a_store_does_not_make_it() {
    let (_folder, store) = new_store();
    assert!(find(&store, "app").is_none() && store.list().unwrap().is_empty() && !store.folder.exists());
}

#[test]
fn an_image_goes_with_its_last_name_and_shared_layers_stay() {
    let (_folder, store) = new_store();
    load(&store, &["a:1", "a:2"], &["base", "a"]);
    load(&store, &["b"], &["base", "b"]);
    assert_eq!(store.remove("a:1").unwrap(), ["docker.io/library/a:1"]);
    assert_eq!(counts(&store), [3, 3, 0]);
    store.remove("a:2").unwrap();
    assert_eq!(counts(&store), [2, 2, 0]);
    assert_fails(store.remove("a:2"), NotFound, "docker.io/library/a:2");
    assert_eq!(contents(&store, &find(&store, "b").unwrap()), ["base", "b"]);
    assert_eq!(store.remove(&store.list().unwrap()[0].id[7..19]).unwrap(), ["docker.io/library/b:latest"]);
    assert_eq!(counts(&store), [0, 0, 0]);
}

#[test]
fn what_a_container_uses_is_never_removed_even_after_it_loses_its_name() {
    let (folder, cluster) = new_store();
    let command = open(&folder);
    load(&command, &["app"], &["old"]);
    let running = find(&cluster, "app").unwrap();
    assert_fails(command.remove("app"), InUse, "a container is using app");
    load(&command, &["app"], &["new"]);
    let listed = Vec::from_iter(command.list().unwrap().into_iter().map(|image| (image.name.is_some(), image.in_use)));
    assert_eq!(listed, [(false, true), (true, false)]);
    assert_eq!((command.prune(false).unwrap(), command.prune(true).unwrap()), (0, 1));
    assert_eq!(contents(&cluster, &running), ["old"]);
    drop(running);
    assert_eq!(command.prune(false).unwrap(), 1);
    assert_eq!(counts(&command), [0, 0, 0]);
}

#[test]
fn leftovers_are_collected_and_work_in_progress_is_not() {
    let (_folder, store) = new_store();
    store.create().unwrap();
    let busy = WorkFolder::unique(&store).unwrap();
    std::fs::create_dir_all(store.work_folders().join("killed/half")).unwrap();
    load(&store, &["app"], &["a"]);
    store.prune(true).unwrap();
    assert_eq!(children(&store.work_folders()).unwrap(), [&*busy.path]);
}

#[test]
fn an_image_with_a_damaged_file_counts_as_missing_and_can_be_loaded_again() {
    for kind in ["names", "configs"] {
        let (_folder, store) = new_store();
        load(&store, &["app"], &["a"]);
        std::fs::write(&children(&store.folder.join(kind)).unwrap()[0], "").unwrap();
        assert!(find(&store, "app").is_none());
        load(&store, &["app"], &["a"]);
        assert_eq!(contents(&store, &find(&store, "app").unwrap()), ["a"]);
    }
}

#[test]
fn loads_and_prunes_side_by_side_never_give_half_an_image() {
    let (folder, store) = new_store();
    std::thread::scope(|scope| {
        scope.spawn(|| (0..100).for_each(|_| _ = open(&folder).prune(true).unwrap()));
        for name in ["a", "b"] {
            let store = open(&folder);
            scope.spawn(move || {
                for _ in 0..30 {
                    load(&store, &[name], &["base", name]);
                    assert!(find(&store, name).is_none_or(|image| contents(&store, &image) == ["base", name]));
                }
            });
        }
    });
    store.prune(true).unwrap();
    assert_eq!(counts(&store), [0, 0, 0]);
}

#[test]
fn a_layer_that_the_user_has_half_removed_is_unpacked_anew() {
    let (_folder, store) = new_store();
    load(&store, &["app"], &["a"]);
    let unpacked = store.layers_folder().unwrap().join(&find(&store, "app").unwrap().layers[0]);
    std::fs::remove_file(unpacked.join("content")).and(std::fs::remove_dir_all(store.folder.join("blobs"))).unwrap();
    assert!(find(&store, "app").is_none());
    load(&store, &["app"], &["a"]);
    assert_eq!(contents(&store, &find(&store, "app").unwrap()), ["a"]);
}
