//! Each test has a cluster of its own, inside this process. It stops when it is dropped.

use k8s_openapi::api::core::v1::Pod;
use kicksled::{Cluster, Effect, Fault};
use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use testing_example::release;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::test]
async fn a_release_replaces_every_pod() -> Result {
    let (cluster, client) = shop().await?;

    release(client.clone(), "shop", "shop:2").await?;
    cluster.settled().await?;

    assert_eq!(images(client).await?, ["shop:2", "shop:2"]);
    Ok(())
}

#[tokio::test]
async fn the_service_answers_from_the_new_image_after_a_release() -> Result {
    let (cluster, client) = shop().await?;
    assert!(visit(&cluster).await?.contains("image shop:1"));

    release(client, "shop", "shop:2").await?;
    cluster.settled().await?;

    assert!(visit(&cluster).await?.contains("image shop:2"));
    Ok(())
}

#[tokio::test]
async fn a_release_outlasts_two_conflicts() -> Result {
    let (cluster, client) = shop().await?;
    cluster.inject(Fault::new(Effect::Conflict).kind("deployments").times(2))?;

    release(client.clone(), "shop", "shop:2").await?;
    cluster.settled().await?;

    assert_eq!(cluster.strikes(), 2);
    assert_eq!(images(client).await?, ["shop:2", "shop:2"]);
    Ok(())
}

#[tokio::test]
async fn a_release_gives_up_if_the_conflicts_never_end() -> Result {
    let (cluster, client) = shop().await?;
    cluster.inject(Fault::new(Effect::Conflict).kind("deployments"))?;

    let outcome = release(client, "shop", "shop:2").await;

    assert!(matches!(outcome, Err(kube::Error::Api(refusal)) if refusal.code == 409));
    Ok(())
}

async fn shop() -> Result<(Cluster, Client)> {
    let cluster = Cluster::builder().manifests("tests/shop.yaml").start().await?;
    let kubeconfig = Kubeconfig::from_yaml(cluster.kubeconfig())?;
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    Ok((cluster, config.try_into()?))
}

async fn images(client: Client) -> Result<Vec<String>> {
    let pods = Api::<Pod>::default_namespaced(client).list(&ListParams::default()).await?;
    let containers = pods.into_iter().filter_map(|pod| pod.spec).flat_map(|spec| spec.containers);
    Ok(containers.filter_map(|container| container.image).collect())
}

async fn visit(cluster: &Cluster) -> Result<String> {
    let mut connection = TcpStream::connect(cluster.service_address("default", "shop", 80)?).await?;
    connection.write_all(b"GET / HTTP/1.0\r\n\r\n").await?;
    let mut answer = String::new();
    connection.read_to_string(&mut answer).await?;
    Ok(answer)
}
