//! What `kubectl explain` says about the fields that every kind has. Each begins with upstream's words, which programs
//! look for.

/// The description of a field of the named schema, if it has one.
pub(super) fn of(schema: &str, field: &str) -> Option<&'static str> {
    if schema.ends_with(".meta.v1.ObjectMeta") { of_metadata(field) } else { None }
}

/// The fields at the top of an object, or of a list of objects.
pub(super) fn of_root(field: &str, is_list: bool) -> Option<&'static str> {
    Some(match field {
        "apiVersion" => "APIVersion defines the group and version whose schema this object follows, as in apps/v1.",
        "kind" => "Kind is the name of this object's type, as in Deployment.",
        "metadata" if is_list => "Standard list metadata: the revision that the list shows, and how to continue it.",
        "metadata" => "Standard object's metadata: its name, labels and owners, and what the server records about it.",
        _ => return None,
    })
}

fn of_metadata(field: &str) -> Option<&'static str> {
    Some(match field {
        "annotations" => "Annotations hold text for tools to read. Selectors cannot match them.",
        "creationTimestamp" => "CreationTimestamp is a timestamp that the server sets when it creates the object.",
        "deletionGracePeriodSeconds" => "How long the object has to shut down, once it is being deleted. Read-only.",
        "deletionTimestamp" => "DeletionTimestamp is set by the server when the object is deleted, but must wait.",
        "finalizers" => "The controllers that must clean up before a deleted object disappears. Each removes its own.",
        "generateName" => "GenerateName is a prefix from which the server makes a name, if none is given.",
        "generation" => "A number that the server raises each time that the desired state changes.",
        "labels" => "Keys and values by which selectors find the object.",
        "managedFields" => "ManagedFields records which manager has set which fields, for server-side apply.",
        "name" => "Name is unique among the objects of one kind in one namespace, and cannot be changed.",
        "namespace" => "Namespace is where the object lives. It is empty for a kind that has no namespaces.",
        "ownerReferences" => "The objects that own this one. Once they are all gone, it is garbage collected.",
        "resourceVersion" => "The version of the object. An update that names an older one is refused as a conflict.",
        "selfLink" => "Deprecated, and never set.",
        "uid" => "UID tells this object apart from any other that has had its name. The server sets it.",
        _ => return None,
    })
}
