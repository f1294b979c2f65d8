package operator_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"
)

// asOperator is the argument that makes the test binary an operator, which counts its reconciles as controller-runtime does.
const asOperator = "--as-operator"

// These must reach the operator as they are.
const (
	oddText  = `{{.Nodes}} $(REPLICA) "a": [b #c \n`
	password = "s3cr3t-$(REPLICA)-Zq81"
)

type fixtureOperator struct {
	client             dynamic.Interface
	things             schema.GroupVersionResource
	behaviour          string
	succeeded, errored atomic.Int64
}

func runOperator() error {
	flags := flag.NewFlagSet("", flag.ExitOnError)
	flags.Bool(asOperator[2:], false, "")
	address, settings := flags.String("metrics-bind-address", "", ""), flags.String("settings", "", "")
	if err := flags.Parse(os.Args[1:]); err != nil {
		return err
	}
	note, _ := os.ReadFile(*settings + "/note")
	key, _ := os.ReadFile(*settings + "/key")
	got := [...]string{os.Getenv("NOTE"), string(note), os.Getenv("PASSWORD"), string(key), os.Getenv("LOGIN")}
	if want := [...]string{oddText, oddText, password, password, "me/" + password}; got != want {
		return fmt.Errorf("got %q, want %q", got, want)
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	config.QPS = -1
	o := &fixtureOperator{
		client: dynamic.NewForConfigOrDie(config), behaviour: os.Getenv("BEHAVIOUR"),
		things: schema.GroupVersionResource{Group: os.Getenv("GROUP"), Version: "v1", Resource: "things"},
	}
	events, err := o.client.Resource(o.things).Namespace(os.Getenv("WATCH_NAMESPACE")).Watch(context.Background(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	go func() {
		for event := range events.ResultChan() {
			if event.Type == watch.Added {
				go o.work(event.Object.(*unstructured.Unstructured))
			}
		}
	}()
	return http.ListenAndServe(*address, o)
}

func (o *fixtureOperator) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	succeeded, errored := o.succeeded.Load(), o.errored.Load()
	quick := succeeded + errored
	if o.behaviour == "slow" {
		quick = 0
	}
	fmt.Fprintf(w, `controller_runtime_reconcile_total{controller="thing",result="requeue_after"} %d
controller_runtime_reconcile_total{controller="thing",result="error"} %d
controller_runtime_reconcile_errors_total{controller="thing"} %[2]d
# TYPE controller_runtime_reconcile_time_seconds histogram
controller_runtime_reconcile_time_seconds_bucket{controller="thing",le="1"} %[3]d
controller_runtime_reconcile_time_seconds_bucket{controller="thing",le="6"} %[3]d
controller_runtime_reconcile_time_seconds_bucket{controller="thing",le="+Inf"} %[4]d
`, succeeded, errored, quick, succeeded+errored)
}

func (o *fixtureOperator) count(err error) {
	if err == nil {
		o.succeeded.Add(1)
		return
	}
	log.Print(err)
	o.errored.Add(1)
}

func (o *fixtureOperator) work(thing *unstructured.Unstructured) {
	const ready = `{"type": "Ready", "status": "True"}`
	broken := errors.New("no image is set")
	switch o.behaviour {
	case "conflicts":
		o.count(errors.Join(o.create("ConfigMap", "configmaps", thing), o.setCondition(thing, ready)))
		for range 5 {
			_, err := o.client.Resource(o.things).Namespace(thing.GetNamespace()).Update(context.Background(), thing, metav1.UpdateOptions{})
			o.count(err)
		}
	case "slow":
		o.count(errors.Join(o.create("ConfigMap", "configmaps", thing), o.setCondition(thing, ready)))
	case "idle":
		o.count(o.create("Event", "events", thing))
	case "gives-up":
		o.count(errors.Join(o.create("ConfigMap", "configmaps", thing), o.setCondition(thing, ready), broken))
	case "retries":
		o.count(errors.Join(o.create("ConfigMap", "configmaps", thing), o.setCondition(thing, ready)))
		for range time.Tick(200 * time.Millisecond) {
			o.count(broken)
		}
	case "lists":
		o.count(errors.Join(o.create("ConfigMap", "configmaps", thing), o.setCondition(thing, ready)))
		for range 6 {
			_, err := o.client.Resource(o.things).Namespace(thing.GetNamespace()).List(context.Background(), metav1.ListOptions{})
			o.count(err)
		}
	case "childless":
		o.count(o.setCondition(thing, ready))
	case "reports-state":
		o.count(errors.Join(o.create("ConfigMap", "configmaps", thing), o.setStatus(thing, `{"state": "error"}`)))
	case "reports-failure":
		const failed = `{"type": "Ready", "status": "False", "reason": "ReconcileError"}`
		o.count(errors.Join(o.create("ConfigMap", "configmaps", thing), o.setCondition(thing, failed)))
	}
}

func (o *fixtureOperator) create(kind, resource string, owner *unstructured.Unstructured) error {
	child := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": kind}}
	child.SetName(owner.GetName())
	child.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
	if kind == "Event" {
		child.Object["involvedObject"] = map[string]any{"namespace": owner.GetNamespace()}
	}
	client := o.client.Resource(schema.GroupVersionResource{Version: "v1", Resource: resource}).Namespace(owner.GetNamespace())
	_, err := client.Create(context.Background(), child, metav1.CreateOptions{})
	return err
}

func (o *fixtureOperator) setCondition(thing *unstructured.Unstructured, condition string) error {
	return o.setStatus(thing, `{"conditions": [`+condition+`]}`)
}

func (o *fixtureOperator) setStatus(thing *unstructured.Unstructured, status string) error {
	patch := []byte(`{"status": ` + status + `}`)
	client := o.client.Resource(o.things).Namespace(thing.GetNamespace())
	_, err := client.Patch(context.Background(), thing.GetName(), types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}
