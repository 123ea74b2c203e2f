//! Who may use the dashboard. What it shows is tested in a browser, in `tests/clients`.

use kube::config::Kubeconfig;
use serde_json::Value;

use crate::api::Api;
use crate::api::plain::exchange;
use crate::machine::{Machine, Up};

const ROUTES: [&str; 9] = [
    "GET /page/view",
    "GET /page/changes/1",
    "GET /page/lessons",
    "GET /kicksled/v1/log",
    "GET /kicksled/v1/trace?of=1",
    "GET /kicksled/v1/subscribers",
    "GET /kicksled/v1/namespaces/default/services/kubernetes/why",
    "POST /kicksled/v1/pause",
    "POST /kicksled/v1/resume",
];

/// The address and the token that `up` prints.
fn link(up: &Up) -> (String, String) {
    let link = up.banner.iter().find_map(|line| line.strip_prefix("Watch it work at http://")).unwrap();
    link.split_once("/#token=").map(|(address, token)| (address.to_owned(), token.to_owned())).unwrap()
}

/// The status, and the whole answer.
async fn ask(address: &str, request: &str, headers: &[String]) -> (u16, String) {
    let headers = String::from_iter(headers.iter().map(|header| format!("{header}\r\n")));
    let answer = exchange(address, &format!("{request} HTTP/1.0\r\n{headers}\r\n")).await;
    (answer[9..12].parse().unwrap(), answer)
}

#[tokio::test]
async fn every_route_needs_the_token_in_a_header_from_the_pages_own_host_and_origin() {
    let machine = Machine::new();
    let up = machine.up("--ephemeral").await;
    let (address, token) = link(&up);
    let [host, bearer] = [format!("Host: {address}"), format!("Authorization: Bearer {token}")];

    for route in ROUTES {
        let code = async |headers: &[&str]| {
            ask(&address, route, &Vec::from_iter(headers.iter().map(|it| it.to_string()))).await.0
        };
        assert_eq!(code(&[&host, &bearer, &format!("Origin: http://{address}")]).await, 200, "{route}");
        assert_eq!(code(&["Host: localhost:9000", &bearer]).await, 200, "{route}");
        assert_eq!(code(&[&host]).await, 401, "{route}");
        assert_eq!(code(&[&host, &bearer[..bearer.len() - 1]]).await, 401, "{route}");
        assert_eq!(code(&[&host, &format!("Cookie: token={token}")]).await, 401, "{route}");
        for other in ["Host: example.com", "Host: localhost.example.com", "Host: example.com@localhost", "Accept: */*"]
        {
            assert_eq!(code(&[other, &bearer]).await, 403, "{route} {other}");
        }
        for other in ["Origin: http://example.com", "Origin: null", "Origin: http://127.0.0.1:1"] {
            assert_eq!(code(&[&host, &bearer, other]).await, 403, "{route} {other}");
        }
    }
    for route in ["POST /kicksled/v1/step", "POST /page/lessons/replay", "POST /page/request/default/kubernetes"] {
        assert_eq!(ask(&address, route, std::slice::from_ref(&host)).await.0, 401, "{route}");
        for other in ["Host: example.com", &format!("{host}\r\nOrigin: http://example.com")] {
            assert_eq!(ask(&address, route, &[other.to_owned(), bearer.clone()]).await.0, 403, "{route} {other}");
        }
    }
    let undeclared = "POST /page/request/default/kubernetes?port=22";
    assert_eq!(ask(&address, undeclared, &[host.clone(), bearer]).await.0, 400);
    let (code, page) = ask(&address, "GET /", &[host]).await;
    assert!(code == 200 && page.contains("content-security-policy: default-src 'none'; script-src 'self';"), "{page}");
    assert!(!page.contains(&token) && !page.contains("set-cookie"));
    up.stop().await;
}

#[tokio::test]
async fn the_token_opens_nothing_else_and_lasts_one_run() {
    let machine = Machine::new();
    let up = machine.up("--port 0 --dashboard-port 0").await;
    let (address, token) = link(&up);
    let with = |token: &str| ["Host: localhost".to_owned(), format!("Authorization: Bearer {token}")];
    assert_eq!(machine.run("dashboard").await.stdout, format!("http://{address}/#token={token}\n"));
    assert!(!machine.run("status -o json").await.stdout.contains(&token));

    for path in ["/api/v1/secrets", "/kicksled/v1/export", "/kicksled/v1/dashboard"] {
        assert_eq!(ask(&address, &format!("GET {path}"), &with(&token)).await.0, 404, "{path}");
    }
    let kubeconfig = serde_json::to_value(Kubeconfig::read_from(&up.kubeconfig).unwrap()).unwrap();
    let Value::String(admins) = &kubeconfig["users"][0]["user"]["token"] else { panic!("{kubeconfig}") };
    assert_eq!(ask(&address, ROUTES[0], &with(admins)).await.0, 401);
    machine.write("borrowed", std::fs::read_to_string(&up.kubeconfig).unwrap().replace(admins, &token));
    let borrower = Api::connect(&machine.path("borrowed")).await;
    for (method, path) in
        ROUTES[3..].iter().filter_map(|route| route.split_once(' ')).chain([("GET", "/api/v1/secrets")])
    {
        assert_eq!(borrower.send(method, path, "application/json", "").await.0, 401, "{path}");
    }

    up.stop().await;
    let up = machine.up("--port 0 --dashboard-port 0").await;
    assert_eq!(ask(&link(&up).0, ROUTES[0], &with(&token)).await.0, 401);
    up.stop().await;
}
