package cli

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/provision"
	"github.com/plimsoll/plimsoll/internal/ownfile"
	"github.com/plimsoll/plimsoll/internal/userfile"
)

// markFormat is the last line of a kubeconfig that `cluster up` writes. It has the cluster's name, and a digest of
// the lines before it. So it shows both that Plimsoll wrote the file, and that nobody has changed the file since.
const markFormat = "# plimsoll cluster up --name %s wrote this file: %x\n"

// kubeconfigFile is the file that `cluster up` writes.
type kubeconfigFile struct {
	file    *ownfile.File
	cluster string
	existed bool
}

// reserveKubeconfig finds out, before the cluster starts, whether its kubeconfig may and can be written to path.
// It may replace an empty file, or an unchanged kubeconfig of Plimsoll's whose cluster is gone.
func reserveKubeconfig(ctx context.Context, path, cluster string) (*kubeconfigFile, error) {
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return nil, fmt.Errorf("%s cannot be written: %w", path, errors.Unwrap(err))
	}
	info, err := os.Lstat(path)
	existed := err == nil
	if existed && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a plain file: name another with --kubeconfig", path)
	}
	var content []byte
	var refusal error
	file, err := ownfile.Adopt(path, ownfile.Private, func(fs.FileInfo) bool {
		content, refusal = readReplaceable(ctx, path, cluster)
		return refusal == nil
	})
	if refusal != nil {
		return nil, refusal
	}
	if err == nil {
		err = file.Save(content)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be written: %w", path, err)
	}
	return &kubeconfigFile{file: file, cluster: cluster, existed: existed}, nil
}

// readReplaceable returns the content of a file that the kubeconfig of a new cluster may replace, and refuses any other.
func readReplaceable(ctx context.Context, path, newCluster string) ([]byte, error) {
	content, err := userfile.ReadUpTo(path, userfile.MaxFileSize)
	if err != nil || len(content) == 0 {
		return nil, err
	}
	oldCluster, isOurs := markedCluster(content)
	if !isOurs {
		return nil, fmt.Errorf("%s exists, and Plimsoll did not write it as it is now: remove it, or name another file with --kubeconfig", path)
	}
	if oldCluster == newCluster {
		return content, nil // if that cluster is still kept, a second of its name is refused
	}
	kept, err := provision.List(ctx, clusters.Options{})
	if slices.ContainsFunc(kept, func(k provision.Kept) bool { return k.Name == oldCluster }) {
		return nil, fmt.Errorf("%s is the kubeconfig of the kept cluster %s: name another file with --kubeconfig", path, oldCluster)
	}
	return content, err
}

func withMark(kubeconfig []byte, cluster string) []byte {
	return fmt.Appendf(slices.Clip(kubeconfig), markFormat, cluster, sha256.Sum256(kubeconfig))
}

// markedCluster returns the name in a kubeconfig's mark, if the mark is there and fits the content.
func markedCluster(content []byte) (cluster string, ok bool) {
	lastLine := bytes.LastIndexByte(bytes.TrimSuffix(content, []byte("\n")), '\n') + 1
	var digest []byte
	_, err := fmt.Sscanf(string(content[lastLine:]), markFormat, &cluster, &digest)
	return cluster, err == nil && bytes.Equal(content, withMark(content[:lastLine], cluster))
}

func (k *kubeconfigFile) save(kubeconfig []byte) error {
	return k.file.Save(withMark(kubeconfig, k.cluster))
}

// release removes the empty file that reserved the name.
func (k *kubeconfigFile) release() {
	if !k.existed {
		_ = k.file.Remove() // at worst an empty file stays, which the next try may replace
	}
}
