// Schemagen writes the tables in lib/model/schema: facts about the built-in kinds, and no prose.
//
// No single source has them all. The Go types know the protobuf numbers and when a field is left
// out; a running API server knows the list types, defaults and enums (OpenAPI) and the resources
// (discovery). The format is described in lib/model/schema/README.md.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const header = "# Written by tools/schemagen. README.md describes the format.\n"

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: schemagen OUTPUT-FOLDER")
	}
	scheme := runtime.NewScheme()
	for _, gv := range groupVersions {
		check(gv.addToScheme(scheme))
	}
	types := newTypeTable()
	types.addKind("*", reflect.TypeFor[metav1.DeleteOptions]())
	types.addKind("*", reflect.TypeFor[metav1.Status]())

	var resources strings.Builder
	for _, gv := range groupVersions {
		path := "/apis/" + gv.String()
		if gv.Group == "" {
			path = "/api/" + gv.Version
		}
		// Each document adds its schemas to the same map.
		fetch("/openapi/v3"+path, &types.openAPI)
		var discovery metav1.APIResourceList
		fetch(path, &discovery)
		// With "/" first in the alphabet, subresources follow their resource.
		slices.SortFunc(discovery.APIResources, func(a, b metav1.APIResource) int {
			return strings.Compare(a.Name, b.Name)
		})
		for _, resource := range discovery.APIResources {
			home := gv.GroupVersion
			if resource.Version != "" {
				home = schema.GroupVersion{Group: resource.Group, Version: resource.Version}
			}
			resources.WriteString(resourceLine(home, resource))
			known := scheme.KnownTypes(home)
			types.addKind(home.String(), known[resource.Kind])
			if list, ok := known[resource.Kind+"List"]; ok {
				types.addKind(home.String(), list)
			}
		}
	}
	write("resources.txt", resources.String())
	write("types.txt", types.String())
}

func resourceLine(home schema.GroupVersion, resource metav1.APIResource) string {
	slices.Sort(resource.Verbs)
	verbs := list("verbs", resource.Verbs)
	if _, name, ok := strings.Cut(resource.Name, "/"); ok {
		return fmt.Sprintf("  %s %s %s%s\n", name, home, resource.Kind, verbs)
	}
	scope := "cluster"
	if resource.Namespaced {
		scope = "namespaced"
	}
	return fmt.Sprintf("%s %s %s %s %s%s%s%s\n", resource.Name, home, resource.Kind, resource.SingularName, scope,
		list("short", resource.ShortNames), list("categories", resource.Categories), verbs)
}

// list writes " name=a,b", or nothing when there are no values.
func list(name string, values []string) string {
	if len(values) == 0 {
		return ""
	}
	for _, value := range values {
		if strings.ContainsAny(value, ",%\n") {
			log.Fatalf("the format cannot hold the %s %q", name, value)
		}
	}
	return " " + name + "=" + strings.ReplaceAll(strings.Join(values, ","), " ", "%20")
}

func fetch(path string, into any) {
	kubectl := exec.Command("kubectl", "get", "--raw", path)
	kubectl.Stderr = os.Stderr
	body, err := kubectl.Output()
	check(err)
	check(json.Unmarshal(body, into))
}

func write(name, table string) {
	check(os.WriteFile(filepath.Join(os.Args[1], name), []byte(header+table), 0o644))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
