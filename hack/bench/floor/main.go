// Command floor does the least that any load tool must: it sends the creates
// of the pods benchmark at the same rate, and throws the watch's bytes away.
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"
)

const namespaces = 10

func main() {
	kubeconfig := flag.String("kubeconfig", "", "the cluster")
	total := flag.Int("pods", 10000, "how many pods")
	rate := flag.Float64("rate", 100, "pods a second")
	bystanders := flag.Bool("bystanders", false, "make pods that no benchmark selects and no scheduler takes")
	flag.Parse()
	if err := run(context.Background(), *kubeconfig, *total, *rate, *bystanders); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, kubeconfig string, total int, rate float64, bystanders bool) error {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	client, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return err
	}
	if err := makeNamespaces(ctx, client); err != nil {
		return err
	}
	creates, ctx := errgroup.WithContext(ctx)
	creates.SetLimit(64)
	go discardWatch(ctx, client)

	encoder := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	start := time.Now()
	for i := 0; i < total && ctx.Err() == nil; i++ {
		time.Sleep(time.Until(start.Add(time.Duration(float64(i) / rate * float64(time.Second)))))
		creates.Go(func() error {
			var body bytes.Buffer
			if err := encoder.Encode(pod(i, bystanders), &body); err != nil {
				return err
			}
			return client.RESTClient().Post().Namespace(namespace(i*namespaces/total)).Resource("pods").
				SetHeader("Content-Type", runtime.ContentTypeProtobuf).Body(body.Bytes()).Do(ctx).Error()
		})
	}
	return creates.Wait()
}

func namespace(i int) string { return fmt.Sprint("floor-", i+1) }

func makeNamespaces(ctx context.Context, client *typedcorev1.CoreV1Client) error {
	for i := range namespaces {
		if _, err := client.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace(i)}}, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	// Pods are refused until their namespace has its ServiceAccount, and the last one made comes last.
	return wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		_, err := client.ServiceAccounts(namespace(namespaces-1)).Get(ctx, "default", metav1.GetOptions{})
		return err == nil, nil
	})
}

// discardWatch starts again from the present whenever the server ends the watch.
func discardWatch(ctx context.Context, client *typedcorev1.CoreV1Client) {
	for ctx.Err() == nil {
		now, err := client.Pods("").List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			continue
		}
		options := &metav1.ListOptions{Watch: true, LabelSelector: "suite=measured", ResourceVersion: now.ResourceVersion}
		if stream, err := client.RESTClient().Get().Resource("pods").VersionedParams(options, scheme.ParameterCodec).Stream(ctx); err == nil {
			_, _ = io.Copy(io.Discard, stream)
			_ = stream.Close()
		}
	}
}

func pod(i int, bystander bool) *corev1.Pod {
	p := &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("bare-", i), Labels: map[string]string{"suite": "measured"}},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: ptr.To(int64(1)),
			Containers: []corev1.Container{{
				Name: "idle", Image: "registry.k8s.io/pause:3.10",
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
					corev1.ResourceCPU: resource.MustParse("1m"), corev1.ResourceMemory: resource.MustParse("1Mi"),
				}},
			}},
		},
	}
	if bystander {
		p.Labels["suite"], p.Spec.SchedulerName = "bystander", "nobody"
	}
	return p
}
