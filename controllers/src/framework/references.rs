//! How one object names another.

use kicksled_model::api::{ObjectReference, OwnerReference, Resource};

use crate::Entry;

/// The one of an object's owners that manages it.
pub(crate) fn controller(entry: &Entry) -> Option<&OwnerReference> {
    entry.value.owners().iter().find(|owner| owner.controller)
}

/// What a child has in `ownerReferences`, to have this object for its controller.
pub(crate) fn controller_reference<T: Resource>(owner: &Entry) -> OwnerReference {
    OwnerReference {
        api_version: T::API_VERSION.into(),
        kind: T::KIND.into(),
        name: owner.key.name().into(),
        uid: owner.value.uid().into(),
        controller: true,
        block_owner_deletion: true,
    }
}

/// A mention of an object, which means nothing to the garbage collector.
pub(crate) fn reference_to<T: Resource>(object: &Entry) -> ObjectReference {
    object_reference(T::API_VERSION, T::KIND, object)
}

pub(crate) fn object_reference(api_version: &str, kind: &str, Entry { key, value, .. }: &Entry) -> ObjectReference {
    let [api_version, kind, namespace, name, uid] =
        [api_version, kind, key.scope(), key.name(), value.uid()].map(str::to_owned);
    ObjectReference { api_version, kind, namespace, name, uid, ..ObjectReference::default() }
}
