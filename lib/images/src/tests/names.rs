use super::*;
use crate::mirror::endpoints;
use crate::{Mirror, Reference, credentials_for};

#[test]
fn references_are_read_as_docker_reads_them() {
    let digest = Digest::of(b"");
    for (text, full) in [
        ("nginx", "docker.io/library/nginx:latest"),
        ("index.docker.io/nginx:1.2-a_B", "docker.io/library/nginx:1.2-a_B"),
        ("team/a__b--c.d", "docker.io/team/a__b--c.d:latest"),
        ("localhost:5000", "docker.io/library/localhost:5000"),
        ("localhost/app", "localhost/app:latest"),
        ("Host/app", "Host/app:latest"),
        ("[::1]:5000/a/b:c", "[::1]:5000/a/b:c"),
        (&format!("example.com/app:1@{digest}"), &format!("example.com/app@{digest}")),
    ] {
        assert_eq!(text.parse::<Reference>().unwrap().to_string(), full);
    }
    let long = ["a".repeat(256), format!("a:{}", "a".repeat(129)), digest.hex().to_owned()];
    let short =
        ["", "Nginx", "a:", "a:-b", "a//b", "a/", "../a", "a.com/../b", "a___b", "a b", "a@sha256:1", "http://a/b"];
    for text in short.into_iter().chain(long.iter().map(String::as_str)) {
        assert_eq!(text.parse::<Reference>().unwrap_err().reason(), "InvalidImageName", "{text}");
    }
}

#[test]
fn pull_secrets_match_by_upstreams_rules() {
    for (key, image, is_match) in [
        ("https://index.docker.io/v1/", "nginx", true),
        ("docker.io", "team/app", true),
        ("https://index.docker.io/v1/", "example.com/app", false),
        ("http://example.com/v2/", "example.com/app", true),
        ("example.com", "example.com:5000/app", false),
        ("example.com:5000", "example.com:5000/app", true),
        ("*.example.com", "eu.example.com/app", true),
        ("*.example.com", "a.eu.example.com/app", false),
        ("*.example.com", "example.com/app", false),
        ("example.com/team", "example.com/team/app", true),
        ("example.com/team", "example.com/other/app", false),
    ] {
        let secret = json!({"auths": {key: {"username": "ann", "password": "x"}}}).to_string();
        let found = credentials_for(&image.parse().unwrap(), [secret.as_bytes()]);
        assert_eq!(found.len(), usize::from(is_match), "{key} for {image}");
    }
}

#[test]
fn pull_secrets_have_two_formats_and_the_longer_path_comes_first() {
    let old = br#"{"example.com": {"username": "ignored", "auth": "YW5uOnA6dw=="}}"#;
    let new = br#"{"auths": {"example.com/team": {"username": "bob", "password": "hidden"}}, "other": 1}"#;
    let found = credentials_for(&"example.com/team/app".parse().unwrap(), [&old[..], b"broken", new]);
    let pairs = Vec::from_iter(found.iter().map(|login| (&*login.username, &*login.password)));
    assert_eq!(pairs, [("bob", "hidden"), ("ann", "p:w")]);
    assert!(!format!("{found:?}").contains("hidden"));
}

#[test]
fn mirrors_come_first_and_only_loopback_may_be_plain() {
    let mirrors = ["docker.io=http://127.0.0.1:5000/", "other.io=https://a.io", "*=https://b.io/v2/hub"];
    let mirrors = mirrors.map(|text| text.parse::<Mirror>().unwrap());
    let found = |name: &str, mirrors| {
        let endpoints = endpoints(mirrors, &name.parse().unwrap()).into_iter();
        Vec::from_iter(endpoints.map(|it| format!("{}/{} {:?}", it.host, it.repository, it.is_tls)))
    };
    let expected = [
        "127.0.0.1:5000/library/nginx Some(false)",
        "b.io/hub/library/nginx Some(true)",
        "registry-1.docker.io/library/nginx Some(true)",
    ];
    assert_eq!(found("nginx", &mirrors), expected);
    assert_eq!(found("localhost:5000/a", &[]), ["localhost:5000/a None"]);
    assert_eq!(found("127.0.0.1.example.com/a", &[]), ["127.0.0.1.example.com/a Some(true)"]);
    for text in ["docker.io", "docker.io=a.io", "docker.io=http://a.io", "docker.io=https://ann:hidden@a.io"] {
        assert!(!text.parse::<Mirror>().unwrap_err().contains("hidden"));
    }
}
