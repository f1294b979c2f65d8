package simnodes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/internal/dra"
	"github.com/plimsoll/plimsoll/internal/kube"
)

// Added describes nodes that are added with these labels. They get the devices of the first group that has devices,
// and whose labels are all among theirs, as a driver would be deployed by those labels.
func (c Config) Added(nodeLabels map[string]string) clusters.NodeGroup {
	for _, group := range c.Spec.NodeGroups {
		belongs := len(group.Labels) > 0 && labels.SelectorFromSet(group.Labels).Matches(labels.Set(nodeLabels))
		if belongs && len(group.Devices) > 0 {
			return clusters.NodeGroup{Labels: nodeLabels, Devices: group.Devices}
		}
	}
	return clusters.NodeGroup{Labels: nodeLabels}
}

// createClasses gives each driver its DeviceClass, unless the cluster has one of that name.
func (n *Nodes) createClasses(ctx context.Context, all []clusters.Devices) error {
	for _, devices := range all {
		body, err := json.Marshal(dra.Class(devices.Driver, ""))
		if err != nil {
			return err
		}
		err = n.core.RESTClient().Post().AbsPath(dra.Classes.Path("", "")).SetHeader("Content-Type", kube.JSON).Body(body).Do(ctx).Error()
		if apierrors.IsNotFound(err) {
			return errors.New(dra.Requirement + ", and this cluster, of " + n.config.KubeletVersion + ", does not serve it")
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return fmt.Errorf("creating DeviceClass %s: %w", devices.Driver, err)
		}
	}
	return nil
}

// deviceAnnotations ask a node's kubelet to publish the devices, which must be valid.
func deviceAnnotations(all []clusters.Devices) map[string]string {
	if len(all) == 0 {
		return nil
	}
	listed, _ := json.Marshal(all) // valid devices have only plain values
	return map[string]string{dra.Annotation: string(listed)}
}
