use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Barrier, Mutex};

use futures_util::future::join_all;

use super::mock_registry::{MockRegistry, Response};
use super::*;
use crate::ErrorKind::{Denied, InvalidImage, NotFound, Unavailable};
use crate::{Credential, Progress, Reference};

/// `ann:right`, in Base64.
const BASIC: &str = "Basic YW5uOnJpZ2h0";

/// The registry has the tag `1`, with one plain layer.
fn setup() -> (TempDir, Store, MockRegistry) {
    let ((folder, store), registry) = (new_store(), MockRegistry::start());
    registry.push("1", &[layer("a")], &[layer("a")]);
    (folder, store, registry)
}

async fn pull(store: &Store, name: &Reference, passwords: &[&str]) -> Result<Vec<String>, Error> {
    let login = |password: &&str| Credential { username: "ann".to_owned(), password: (*password).to_owned() };
    let image = store.pull(name, &Vec::from_iter(passwords.iter().map(login)), |_| {}).await?;
    Ok(contents(store, &image))
}

#[tokio::test]
async fn pulls_this_machines_image_of_an_index_with_each_compression() {
    let (_folder, store, registry) = setup();
    let blobs = [gzip(&layer("a")), zstd(&layer("b")), layer("c")];
    let manifest = registry.push("", &["a", "b", "c"].map(layer), &blobs);
    let both = index(&[("other", b"absent"), (own_architecture(), &manifest)]);
    registry.put("both", &both);
    let last = Mutex::new(Progress::default());
    let image = store.pull(&registry.name("both"), &[], |now| *last.lock().unwrap() = now).await.unwrap();
    assert_eq!(contents(&store, &image), ["a", "b", "c"]);
    let bytes = blobs.concat().len() as u64;
    assert_eq!(*last.lock().unwrap(), Progress { bytes, total_bytes: bytes, layers: 3, total_layers: 3 });

    let by_digest = registry.name("both").at(&Digest::of(&both));
    assert_eq!(image.repo_digest, Some(by_digest.to_string()));
    assert_eq!(store.find(&by_digest).await.unwrap().unwrap().id, image.id);

    registry.put("foreign", &index(&[("other", &manifest)]));
    assert_fails(pull(&store, &registry.name("foreign"), &[]).await, NotFound, "the image is for linux/other");
    assert_fails(pull(&store, &registry.name("absent"), &[]).await, NotFound, "not found: manifest unknown");
}

#[tokio::test]
async fn nothing_is_fetched_twice_by_many_pods_of_several_clusters() {
    let (folder, _, registry) = setup();
    registry.push("2", &[layer("a"), layer("b")], &[layer("a"), layer("b")]);
    let (stores, names) = ([(); 3].map(|()| open(&folder)), ["1", "2"].map(|tag| registry.name(tag)));
    let pulls = join_all((0..50).map(|pod| pull(&stores[pod % 3], &names[pod % 2], &[]))).await;
    assert!(pulls.into_iter().enumerate().all(|(pod, layers)| layers.unwrap().len() == 1 + pod % 2));
    assert_eq!(registry.requests("/blobs/").len(), 4, "two configs and two layers");
    assert_eq!(registry.requests("GET /v2/team/app/manifests/").len(), 2);
    assert_eq!(registry.requests("HEAD").len(), 4, "one for each name and later cluster");

    registry.push("1", &[layer("moved")], &[layer("moved")]);
    assert_eq!(pull(&stores[0], &names[0], &[]).await.unwrap(), ["moved"]);
}

#[tokio::test]
async fn layers_are_fetched_side_by_side() {
    let (_folder, store, registry) = setup();
    let (layers, all_asked) = (["a", "b", "c"].map(layer), Barrier::new(3));
    registry.push("3", &layers, &layers);
    registry.hook(move |request, response| {
        if layers.iter().any(|layer| request.is_for(layer)) {
            all_asked.wait();
        }
        response
    });
    assert_eq!(pull(&store, &registry.name("3"), &[]).await.unwrap(), ["a", "b", "c"]);
    assert_eq!(registry.requests("/blobs/").len(), 4);
}

#[tokio::test]
async fn each_credential_is_tried_and_none_is_shown_or_lent() {
    for is_bearer in [false, true] {
        let (_folder, store, registry) = setup();
        let bearer = format!(r#"Bearer realm="http://{}/token",service="a, b""#, registry.host);
        let challenge = format!("WWW-Authenticate: {}", if is_bearer { &bearer } else { r#"Basic realm="x""# });
        registry.hook(move |request, response| match (request.path(), request.header("authorization")) {
            ("/token", BASIC) => Response::new(200, "", r#"{"token": "pass", "access_token": "pass"}"#),
            (_, given) if given == if is_bearer { "Bearer pass" } else { BASIC } => response,
            (_, given) => Response::new(401, &challenge, format!("hidden is wrong in {given}")),
        });
        let name = registry.name("1");
        assert_eq!(pull(&store, &name, &["hidden", "right"]).await.unwrap(), ["a"]);
        let query = "scope=repository%3Ateam%2Fapp%3Apull&service=a%2C+b";
        assert_eq!(registry.requests(query).is_empty(), !is_bearer);

        let (wrong, right) = tokio::join!(pull(&store, &name, &["hidden"]), pull(&store, &name, &["right"]));
        let text = format!("{wrong:?}");
        assert!(right.is_ok() && !text.contains("hidden") && !text.contains("YW5u"), "{text}");
        assert_fails(wrong, Denied, "credentials were refused");
        assert_fails(pull(&store, &name, &[]).await, Denied, "pull access denied");
    }
}

#[tokio::test]
async fn credentials_do_not_follow_redirects_to_another_host() {
    let ((_folder, store, registry), (_, _, storage)) = (setup(), setup());
    let host = storage.host.clone();
    registry.hook(move |request, response| match request.header("authorization") {
        BASIC if request.path().contains("/blobs/") => {
            Response::new(307, &format!("Location: http://{host}{}", request.path()), "")
        }
        BASIC => response,
        _ => Response::new(401, r#"WWW-Authenticate: Basic realm="x""#, ""),
    });
    storage.hook(|request, response| match request.path().strip_prefix("/v2") {
        Some(rest) => Response::new(302, &format!("Location: /again{rest}"), ""),
        None => response,
    });
    assert_eq!(pull(&store, &registry.name("1"), &["right"]).await.unwrap(), ["a"]);
    let given = Vec::from_iter(storage.requests("").iter().map(|request| request.header("authorization").to_owned()));
    assert_eq!(given, [""; 4]);
}

#[tokio::test]
async fn a_download_goes_on_after_errors_breaks_and_a_stall() {
    for supports_ranges in [true, false] {
        let ((_folder, store, registry), attempts) = (setup(), AtomicUsize::new(0));
        registry.hook(move |request, response| {
            let is_layer = request.is_for(&layer("a"));
            let response = if is_layer && !supports_ranges { Response::new(200, "", layer("a")) } else { response };
            match is_layer.then(|| attempts.fetch_add(1, SeqCst)) {
                Some(0) => Response::new(503, "", ""),
                Some(1) => Response::new(429, "", ""),
                Some(2) => Response { cut_at: Some(700), ..response },
                Some(3) => Response { cut_at: Some(100), stalls: supports_ranges, ..response },
                _ => response,
            }
        });
        assert_eq!(pull(&store, &registry.name("1"), &[]).await.unwrap(), ["a"]);
        let last = registry.requests("/blobs/").pop().unwrap();
        assert_eq!(last.header("range"), if supports_ranges { "bytes=800-" } else { "bytes=700-" });
    }
}

#[tokio::test]
async fn a_failed_pull_names_its_cause_and_leaves_the_store_whole() {
    let (_folder, store, registry) = setup();
    let blob = gzip(&layer("a"));
    registry.push("1", &[layer("a")], std::slice::from_ref(&blob));
    let mut changed = blob.clone();
    changed[40] ^= 1;
    for (status, body, kind, phrase) in [
        (200, changed, InvalidImage, "its digest is"),
        (200, [&blob[..], b"more"].concat(), InvalidImage, "its size should be"),
        (500, b"disk\nfailure".to_vec(), Unavailable, "disk failure"),
    ] {
        let blob = blob.clone();
        registry
            .hook(move |request, right| if request.is_for(&blob) { Response::new(status, "", &*body) } else { right });
        assert_fails(pull(&store, &registry.name("1"), &[]).await, kind, phrase);
        assert!(counts(&store) == [0, 0, 0] && store.list().unwrap().is_empty());
    }
    registry.push("lying", &[layer("a")], &[layer("b")]);
    assert_fails(pull(&store, &registry.name("lying"), &[]).await, InvalidImage, "its digest is");
    registry.hook(|_, response| response);
    assert_eq!(pull(&store, &registry.name("1"), &[]).await.unwrap(), ["a"]);
}

#[tokio::test]
async fn a_manifest_must_have_the_digest_that_was_asked_for() {
    let (_folder, store, registry) = setup();
    let (other, digest) = (registry.push("2", &[layer("b")], &[layer("b")]), Digest::of(b"wanted"));
    registry.put(&digest.to_string(), &other);
    assert_fails(pull(&store, &registry.name("1").at(&digest), &[]).await, InvalidImage, digest.hex());
}

#[tokio::test]
async fn a_cancelled_pull_lets_the_next_one_through() {
    let (_folder, store, registry) = setup();
    registry.hook(|request, response| {
        let stalls = request.is_for(&layer("a"));
        Response { cut_at: stalls.then_some(600), stalls, ..response }
    });
    let (name, begun) = (registry.name("1"), tokio::sync::Notify::new());
    tokio::select! {
        pulled = store.pull(&name, &[], |now| if now.bytes > 0 { begun.notify_one() }) => panic!("{pulled:?}"),
        () = begun.notified() => {}
    }
    registry.hook(|_, response| response);
    assert_eq!(pull(&store, &name, &[]).await.unwrap(), ["a"]);
    assert_eq!(counts(&store), [1, 1, 0]);
}

#[tokio::test]
async fn mirrors_are_asked_before_the_registry() {
    let ((_folder, store, origin), mirror) = (setup(), MockRegistry::start());
    let store = store.with_mirrors(vec![format!("{}=http://{}", origin.host, mirror.host).parse().unwrap()]);
    mirror.push("mirrored", &[layer("m")], &[layer("m")]);
    assert_eq!(pull(&store, &origin.name("mirrored"), &[]).await.unwrap(), ["m"]);
    assert!(origin.requests("").is_empty() && store.find(&origin.name("mirrored")).await.unwrap().is_some());
    assert_eq!(pull(&store, &origin.name("1"), &[]).await.unwrap(), ["a"]);
    let both = format!("the mirror {}: not found: manifest unknown; the registry itself: not found", mirror.host);
    assert_fails(pull(&store, &origin.name("absent"), &[]).await, NotFound, &both);
}

#[tokio::test]
async fn an_identity_token_is_exchanged_and_an_expired_token_is_renewed() {
    let ((_folder, store, registry), issued) = (setup(), AtomicUsize::new(0));
    let challenge = format!(r#"WWW-Authenticate: Bearer realm="http://{}/token""#, registry.host);
    registry.hook(move |request, response| {
        let wanted = if request.path().contains("/blobs/") { "Bearer 1" } else { "Bearer 0" };
        if request.line.starts_with("POST /token") && request.body.contains("&refresh_token=saved") {
            Response::new(200, "", json!({"access_token": issued.fetch_add(1, SeqCst).to_string()}).to_string())
        } else if request.header("authorization") == wanted {
            response
        } else {
            Response::new(401, &challenge, "")
        }
    });
    let token = Credential { username: "<token>".to_owned(), password: "saved".to_owned() };
    store.pull(&registry.name("1"), &[token], |_| {}).await.unwrap();
    assert_eq!(registry.requests("/token").len(), 2);
}

#[tokio::test]
async fn refuses_a_huge_manifest_a_redirect_loop_and_a_link_that_is_not_https() {
    let (_folder, store, registry) = setup();
    for (status, header, size, kind, phrase) in [
        (200, "", 9 << 20, InvalidImage, "limit of 8 MiB"),
        (302, "Location: /again", 0, Unavailable, "redirected more than"),
        (302, "Location: ftp://127.0.0.1/", 0, Unavailable, "not HTTPS"),
    ] {
        registry.hook(move |_, _| Response::new(status, header, vec![b' '; size]));
        assert_fails(pull(&store, &registry.name("1"), &[]).await, kind, phrase);
    }
}
