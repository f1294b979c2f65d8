package mutation

import (
	"context"
	"fmt"
	"net/http"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

// operatorFlag makes the test binary run as a process under test.
const operatorFlag = "-as-operator"

// operatorStep starts a process that has listed once by the time that it is ready.
func operatorStep() string {
	return fmt.Sprintf("process: {name: operator, command: [%q, %q], ports: [health], ready: {port: health}}", os.Args[0], operatorFlag)
}

func runOperator() error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	if _, err := corev1client.NewForConfigOrDie(config).Nodes().List(context.Background(), metav1.ListOptions{}); err != nil {
		return err
	}
	http.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, `controller_runtime_reconcile_total{controller="a",result="success"} 1`)
	})
	return http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT_HEALTH"), nil)
}
