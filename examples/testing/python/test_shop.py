import pytest
import shop
from kubernetes.client import CoreV1Api


def test_the_service_answers_from_the_new_image_after_a_release(cluster):
    assert "image shop:1" in cluster.visit("shop")

    shop.release(cluster.api, "shop:2")
    cluster.settle()

    assert "image shop:2" in cluster.visit("shop")


def test_a_replica_is_added_in_spite_of_two_conflicts(cluster):
    cluster.inject(effect="conflict", kind="deployments", times=2)

    shop.add_replica(cluster.api)
    cluster.settle()

    assert cluster.strikes() == 2
    assert len(CoreV1Api(cluster.api).list_namespaced_pod("default").items) == 3


def test_adding_a_replica_gives_up_if_the_conflicts_never_end(cluster):
    cluster.inject(effect="conflict", kind="deployments")

    with pytest.raises(RuntimeError, match="keeps changing"):
        shop.add_replica(cluster.api)


def test_an_order_is_recorded_once_though_the_reply_is_lost(cluster):
    cluster.inject(effect="lose-reply", kind="configmaps", verbs=["create"], times=1)

    shop.record_order(cluster.api, 42)

    names = [item.metadata.name for item in CoreV1Api(cluster.api).list_namespaced_config_map("default").items]
    assert cluster.strikes() == 1
    assert [name for name in names if name.startswith("order")] == ["order-42"]
