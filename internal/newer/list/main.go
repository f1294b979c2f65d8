// Command list prints the stable kinds, and the keys of every struct, of the Kubernetes libraries that it is built with.
package main

import (
	"fmt"
	"reflect"

	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll/plimsoll/internal/newer"
)

func main() {
	seen := map[reflect.Type]bool{}
	for kind, t := range scheme.Scheme.AllKnownTypes() {
		if _, stored := t.FieldByName("ObjectMeta"); !stored {
			continue
		}
		if kind.Version == "v1" {
			fmt.Println(kind.GroupVersion(), kind.Kind)
		}
		newer.EachStruct(t, seen, func(name string, keys []string) {
			for _, key := range keys {
				fmt.Println(name, key)
			}
		})
	}
}
