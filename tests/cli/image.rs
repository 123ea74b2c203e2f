//! `kicksled image`, which needs no cluster. The store's own tests, and those of pulls, are in `lib/images`.

use serde_json::{Value, json};

use crate::machine::Machine;

/// An image with one file, as `docker save` writes it. All its bytes are ASCII.
fn archive(names: &[&str], content: &str) -> String {
    let tar = |files: &[(&str, &str)]| {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, content) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, path, content.as_bytes()).unwrap();
        }
        String::from_utf8(archive.into_inner().unwrap()).unwrap()
    };
    let layer = tar(&[("file", content)]);
    let digest = ring::digest::digest(&ring::digest::SHA256, layer.as_bytes());
    let digest = String::from_iter(digest.as_ref().iter().map(|byte| format!("{byte:02x}")));
    let config = json!({"rootfs": {"diff_ids": [format!("sha256:{digest}")]}}).to_string();
    let manifest = json!([{"Config": "config.json", "RepoTags": names, "Layers": ["layer.tar"]}]).to_string();
    tar(&[("layer.tar", &layer), ("config.json", &config), ("manifest.json", &manifest)])
}

async fn names(machine: &Machine) -> Value {
    let listed: Vec<Value> = serde_json::from_str(&machine.run("image list -o json").await.stdout).unwrap();
    listed.iter().map(|image| image["name"].clone()).collect()
}

#[tokio::test]
async fn images_are_loaded_listed_and_removed() {
    let machine = Machine::new();
    machine.write("old.tar", archive(&["a.test/app:1"], "old"));
    assert_eq!(machine.run("image load old.tar").await.stdout, "Loaded a.test/app:1\n");
    let newer = archive(&["a.test/app:1", "a.test/app:2"], "new");
    let piped = machine.spawn("image load -").feed(&newer).await.wait().await;
    assert_eq!(piped.stdout, "Loaded a.test/app:1\nLoaded a.test/app:2\n", "{piped:?}");
    assert_eq!(names(&machine).await, json!([null, "a.test/app:1", "a.test/app:2"]));

    assert_eq!(machine.run("image prune").await.stdout, "Removed 1 image\n");
    let removed = machine.run("image rm a.test/absent a.test/app:1").await;
    assert_eq!((removed.status.code(), &*removed.stdout), (Some(1), "Removed a.test/app:1\n"));
    assert!(removed.stderr.contains("there is no image a.test/absent:latest"), "{removed:?}");
    assert_eq!(names(&machine).await, json!(["a.test/app:2"]));

    machine.run("image prune --all").await;
    for folder in ["names", "configs", "blobs", "work"] {
        assert_eq!(machine.list(&format!("home/.cache/kicksled/images/{folder}")), [""; 0]);
    }
}

#[tokio::test]
async fn what_cannot_be_loaded_is_refused_with_the_way_forward() {
    let machine = Machine::new();
    machine.write("nameless.tar", archive(&[], ""));
    for (file, phrase) in [("nameless.tar", "--name"), ("absent.tar", "cannot open absent.tar"), ("home", "tar -C")] {
        let ended = machine.run(&format!("image load {file}")).await;
        assert!(ended.refusal().contains(phrase), "{ended:?}");
    }
    assert_eq!(machine.run("image load nameless.tar --name a.test/b").await.stdout, "Loaded a.test/b:latest\n");
}
