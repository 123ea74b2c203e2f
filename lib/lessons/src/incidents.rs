//! The lessons themselves. Their manifests are those in `examples/incidents/`, which can be applied by hand too.

use super::questions::Question::{DeleteEvent, Endpoints, HealthCheck, Port, Resumed};
use super::stage::Action::{Apply, Delete, PauseEndpoints, ResumeEndpoints, SetStatus};
use super::stage::File;
use super::{Act, Lesson, faulty};

macro_rules! file {
    ($folder:literal, $name:literal) => {
        File { name: $name, text: include_str!(concat!("../incidents/", $folder, "/", $name)) }
    };
}

pub static LESSONS: [Lesson; 5] = [PORT_CHANGE, PORT_RENAME, RECREATE, REPLAY, ADDRESS_MOVE];

const SETTING: &str = "The same actions, on a live cluster that is started for this lesson. Beside it, a part with the \
                       historical mistake follows the same log. That part is faulty on purpose, and belongs to no cluster.";

const PORT_CHANGE: Lesson = Lesson {
    name: "port-change",
    title: "The port that would not change",
    story: "A Service's port went from 9999 to 9998. The proxy kept the old one until it was restarted, and it kept \
            deleted Services too.",
    cause: "Services and endpoints reached the proxy down separate channels, which could race, and the proxy only \
            ever added to what it had.",
    mistake: "a proxy that only ever adds",
    setting: SETTING,
    guarantee: "convergent",
    moral: "Once writes stop, the listeners are what a fresh start would open. The proxy never patches its routes \
            from an event. It computes a Service's listeners afresh from the snapshot, and closes whatever is not \
            among them.",
    faulty: faulty::PORT_CHANGE,
    acts: &[
        Act {
            narration: "Start with a Service on port 9999, and a Pod behind it.",
            actions: &[Apply(file!("port-change", "1-start.yaml"))],
            questions: &[(Port("web", 9999), "leads to web-1")],
        },
        Act {
            narration: "Change the port to 9998.",
            actions: &[Apply(file!("port-change", "2-change-port.yaml"))],
            questions: &[(Port("web", 9998), "leads to web-1"), (Port("web", 9999), "refuses")],
        },
        Act {
            narration: "Delete the Service.",
            actions: &[Delete("service", "web")],
            questions: &[(Port("web", 9998), "refuses"), (Port("web", 9999), "refuses")],
        },
    ],
};

const PORT_RENAME: Lesson = Lesson {
    name: "port-rename",
    title: "The rename that took a load balancer down",
    story: "A LoadBalancer Service with local-only traffic had its port renamed from port1 to port2. Its health check \
            stopped answering, and a load balancer sends nothing to a node that fails that check.",
    cause: "Health state was kept by port name, so one update both added the check and removed it. The first fix \
            covered updates of endpoints, and missed those of Services.",
    mistake: "a proxy that keeps health checks by port name",
    setting: SETTING,
    guarantee: "convergent",
    moral: "A health check belongs to its Service, and a listener is known by its address, port and protocol. A port's \
            name only pairs it with the slices' ports, and is no part of what the proxy holds. So a rename closes \
            nothing, whichever object changes first.",
    faulty: faulty::PORT_RENAME,
    acts: &[
        Act {
            narration: "Start with three endpoints, two of them on this node. The health check counts those two.",
            actions: &[Apply(file!("port-rename", "1-start.yaml"))],
            questions: &[(HealthCheck(30091), "counts 2 endpoints")],
        },
        Act {
            narration: "Rename the port in the Service. For now, its slice disagrees.",
            actions: &[Apply(file!("port-rename", "2-rename-in-service.yaml"))],
            questions: &[(HealthCheck(30091), "counts 2 endpoints")],
        },
        Act {
            narration: "Rename it in the slice too. Everything agrees again.",
            actions: &[Apply(file!("port-rename", "3-rename-in-slice.yaml"))],
            questions: &[(HealthCheck(30091), "counts 2 endpoints")],
        },
    ],
};

const RECREATE: Lesson = Lesson {
    name: "recreate",
    title: "The Service that came back empty",
    story: "A Service was deleted and created again, just as it had been. Its Pods were ready, and it had no Endpoints.",
    cause: "The controller compared what it wanted with a cache that still showed the deleted Endpoints. It saw nothing \
            to do, and was never asked again.",
    mistake: "an Endpoints controller with a cache that lags",
    setting: SETTING,
    guarantee: "convergent",
    moral: "No controller has a cache. A plan reads the Service, its Pods and its Endpoints from one snapshot, which \
            holds the controller's own last writes. And a write is guarded by what its plan saw, so a late delete \
            cannot land on the new Service's Endpoints.",
    faulty: faulty::RECREATE,
    acts: &[
        Act {
            narration: "Start with a Service and a ready Pod.",
            actions: &[Apply(file!("recreate", "1-start.yaml"))],
            questions: &[(Endpoints("web"), "web-1 on kicksled")],
        },
        Act {
            narration: "Delete the Service. Its Endpoints go with it, and the Pod stays ready.",
            actions: &[Delete("service", "web")],
            questions: &[(Endpoints("web"), "nothing")],
        },
        Act {
            narration: "Create the very same Service again.",
            actions: &[Apply(file!("recreate", "2-same-service.yaml"))],
            questions: &[(Endpoints("web"), "web-1 on kicksled")],
        },
    ],
};

const REPLAY: Lesson = Lesson {
    name: "replay",
    title: "The delete that happened twice",
    story: "A healthy database Service lost its Endpoints for an hour and three quarters. Nobody had touched it.",
    cause: "A delete event carried the object's last revision, not the deletion's. A controller's watch broke, resumed \
            from that old revision, and was sent old history as news, with an earlier delete of the database's Service \
            in it.",
    mistake: "a watch whose delete events carry the object's last revision",
    setting: SETTING,
    guarantee: "ordered",
    moral: "Every change has a revision of its own, and a delete is a change. A watch is only a place in the one log, \
            so to resume from any event repeats nothing and misses nothing.",
    faulty: faulty::REPLAY,
    acts: &[
        Act {
            narration: "Start with two Services, mongo and a bystander. A controller is watching all Services.",
            actions: &[Apply(file!("replay", "1-start.yaml"))],
            questions: &[(Resumed, "nothing")],
        },
        Act {
            narration: "Delete mongo and create it again. It is healthy, and there is a delete in its past.",
            actions: &[Delete("service", "mongo"), Apply(file!("replay", "2-same-service.yaml"))],
            questions: &[(Resumed, "nothing")],
        },
        Act {
            narration: "Delete the bystander, which has not been written to since the start. Then the watch breaks.",
            actions: &[Delete("service", "bystander")],
            questions: &[(DeleteEvent, "the delete's own"), (Resumed, "nothing")],
        },
    ],
};

const ADDRESS_MOVE: Lesson = Lesson {
    name: "address-move",
    title: "The address that could not move",
    story: "While the controller was not looking, a Pod was replaced by one on another node with the same address. The \
            Endpoints stayed stale for good.",
    cause: "Validation forbade an address to change its node. That held for a controller that saw every step. One that \
            had missed a step had each of its writes refused from then on.",
    mistake: "validation that forbids an address to change its node",
    setting: SETTING,
    guarantee: "convergent",
    moral: "A controller goes from whatever there is to what there should be in one plan, however much it has slept \
            through. So validation must allow any state that is right to follow any other.",
    faulty: faulty::ADDRESS_MOVE,
    acts: &[
        Act {
            narration: "Start with a ready Pod on node-a. Nothing runs these nodes, so we write its status ourselves.",
            actions: &[Apply(file!("address-move", "1-start.yaml")), SetStatus("web-old", READY)],
            questions: &[(Endpoints("web"), "web-old on node-a")],
        },
        Act {
            narration: "Put the controller to sleep. Replace the Pod with one on node-b that has the same address.",
            actions: &[
                PauseEndpoints,
                Delete("pod", "web-old"),
                Apply(file!("address-move", "3-new-pod.yaml")),
                SetStatus("web-new", READY),
            ],
            questions: &[(Endpoints("web"), "web-old on node-a")],
        },
        Act {
            narration: "Wake the controller.",
            actions: &[ResumeEndpoints],
            questions: &[(Endpoints("web"), "web-new on node-b")],
        },
    ],
};

const READY: File = file!("address-move", "2-ready.yaml");
