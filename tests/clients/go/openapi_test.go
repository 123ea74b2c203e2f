package clients

import (
	"encoding/json"
	"testing"

	gnostic "github.com/google/gnostic-models/openapiv2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"k8s.io/apimachinery/pkg/util/yaml"
	models "k8s.io/kube-openapi/pkg/util/proto"
)

// Has each keyword that the document can hold.
const widgets = `{"metadata": {"name": "widgets.example.com"}, "spec": {
	"group": "example.com", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
	"versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {
		"type": "object", "title": "A widget", "description": "Of any size.", "required": ["size"], "properties": {
			"size": {"type": "number", "minimum": -1.5, "maximum": 9, "exclusiveMinimum": true, "exclusiveMaximum": true, "multipleOf": 0.5},
			"name": {"type": "string", "format": "hostname", "pattern": "^a", "minLength": 1, "maxLength": 9, "enum": ["a", "a: b"]},
			"list": {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": 2},
			"open": {"type": "object", "additionalProperties": true, "minProperties": 1, "maxProperties": 2},
			"port": {"x-kubernetes-int-or-string": true, "x-kubernetes-validations": [{"rule": "self != 0"}]}
		}}}}]}}`

// The same YAML can be written in many ways.
func normalizeYAML(t *testing.T, document *gnostic.Document) {
	check(t, protorange.Range(document.ProtoReflect(), func(path protopath.Values) error {
		message, isMessage := path.Index(-1).Value.Interface().(interface{ Interface() proto.Message })
		if !isMessage {
			return nil
		}
		if text, isAny := message.Interface().(*gnostic.Any); isAny {
			var value any
			check(t, yaml.Unmarshal([]byte(text.Yaml), &value))
			normal, err := json.Marshal(value)
			text.Yaml = string(normal)
			return err
		}
		return nil
	}))
}

func TestOpenAPIV2SaysTheSameInProtobufAsInJSON(t *testing.T) {
	discovery := newCluster(t).Discovery()
	create := discovery.RESTClient().Post().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
	check(t, create.Body([]byte(widgets)).Do(t.Context()).Error())

	fromProtobuf, err := discovery.OpenAPISchema()
	check(t, err)
	text, err := discovery.RESTClient().Get().AbsPath("/openapi/v2").SetHeader("Accept", "application/json").DoRaw(t.Context())
	check(t, err)
	fromJSON, err := gnostic.ParseDocument(text)
	check(t, err)

	// This is how kubectl reads it, and fails on a reference that leads nowhere.
	definitions, err := models.NewOpenAPIData(fromProtobuf)
	check(t, err)
	equal(t, definitions.LookupModel("com.example.v1.Widget").GetDescription(), "Of any size.")
	equal(t, definitions.LookupModel("io.k8s.api.core.v1.ConfigMap") != nil, true)
	normalizeYAML(t, fromProtobuf)
	normalizeYAML(t, fromJSON)
	equal(t, proto.Equal(fromProtobuf, fromJSON), true)
}
