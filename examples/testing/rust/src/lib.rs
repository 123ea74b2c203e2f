//! The code under test: releasing a new image, written with kube.

use k8s_openapi::api::apps::v1::Deployment;
use kube::api::PostParams;
use kube::{Api, Client, Error};

const ATTEMPTS: u32 = 3;

/// Gives a Deployment's containers a new image, and starts over if somebody else writes to it meanwhile.
pub async fn release(client: Client, name: &str, image: &str) -> Result<Deployment, Error> {
    let deployments = Api::<Deployment>::default_namespaced(client);
    let mut attempt = 1;
    loop {
        let mut deployment = deployments.get(name).await?;
        let pod = deployment.spec.get_or_insert_default().template.spec.get_or_insert_default();
        for container in &mut pod.containers {
            container.image = Some(image.to_owned());
        }
        match deployments.replace(name, &PostParams::default(), &deployment).await {
            Err(Error::Api(refusal)) if refusal.code == 409 && attempt < ATTEMPTS => attempt += 1,
            outcome => return outcome,
        }
    }
}
