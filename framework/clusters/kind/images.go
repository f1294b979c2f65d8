package kind

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/kind/pkg/cluster/nodeutils"
	kindlog "sigs.k8s.io/kind/pkg/log"

	"github.com/plimsoll/plimsoll/framework/clusters"
	"github.com/plimsoll/plimsoll/framework/clusters/internal/programs"
)

// checkImageName also keeps a name from being taken for one of the engine's flags.
func checkImageName(image string) error {
	if !regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._/:@-]*$`).MatchString(image) {
		return fmt.Errorf("%q is not the name of an image", image)
	}
	return nil
}

// nodeImageName is the name under which kind looks for a node image.
func (e engine) nodeImageName(image string) string {
	if e != podman {
		return image
	}
	if name, digest, pinned := strings.Cut(image, "@"); pinned {
		if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
			image = name[:colon] + "@" + digest
		}
	}
	switch host, _, found := strings.Cut(image, "/"); {
	case !found:
		return "docker.io/library/" + image
	case host != "localhost" && !strings.ContainsAny(host, ".:"):
		return "docker.io/" + image
	}
	return image
}

func (e engine) hasImage(ctx context.Context, image string) bool {
	_, err := e.run(ctx, "inspect", "--type=image", image)
	return err == nil
}

// ensureNodeImage pulls a missing image. kind would too, but could not be cancelled meanwhile.
func (e engine) ensureNodeImage(ctx context.Context, image string, opts clusters.Options) error {
	unlisted := strings.HasPrefix(image, officialPrefix) && !strings.Contains(image, "@")
	image = e.nodeImageName(image)
	if e.hasImage(ctx, image) {
		return nil
	}
	if strings.HasPrefix(image, "localhost/") {
		return unavailable("%s has no node image %s: build it, or load it with `%s load`", e, image, e)
	}
	programs.Say(opts, "pulling the node image %s", image)
	if _, err := e.run(ctx, "pull", image); err != nil {
		if unlisted {
			var versions []string
			for _, listed := range releaseImages() {
				versions = append(versions, versionOf(listed))
			}
			err = fmt.Errorf("%w; not every version has an image, but %s do", err, strings.Join(versions, ", "))
		}
		return unavailable("cannot get the node image %s: load it with `%s load`, or name another in %s (%w)", image, e, imageVariable, err)
	}
	return nil
}

// isArchive tells an entry of Spec.Images that is a file from one that is an image's name.
func isArchive(entry string) bool {
	info, err := os.Stat(entry)
	return strings.HasSuffix(entry, ".tar") || err == nil && info.Mode().IsRegular()
}

// checkImages makes sure that what is to be loaded is there, before any time goes into a cluster.
func (e engine) checkImages(ctx context.Context, images []string) error {
	for _, image := range images {
		if isArchive(image) {
			if _, err := os.Stat(image); err != nil {
				return unavailable("no image archive: write it with `%s save` (%w)", e, err)
			}
		} else if !e.hasImage(ctx, image) {
			return unavailable("%s has no image %s to load into the nodes: build or pull it first", e, image)
		}
	}
	return nil
}

// save writes an archive that a node can import. From Docker's containerd store, a plain
// save lists platforms whose layers were never pulled, and the import fails on those.
func (e engine) save(ctx context.Context, image, archive string) error {
	_ = os.Remove(archive) // Podman will not overwrite one
	if e == docker {
		platform, err := e.run(ctx, "inspect", "--type=image", "--format", "{{.Os}}/{{.Architecture}}", image)
		if err != nil {
			return err
		}
		// Docker before 28 has no such flag.
		if _, err := e.run(ctx, "save", "--platform", strings.TrimSpace(string(platform)), "--output", archive, image); err == nil {
			return nil
		}
	}
	_, err := e.run(ctx, "save", "--output", archive, image)
	return err
}

// LoadImages loads the Images of a spec into a cluster that is being reused.
func (c *cluster) LoadImages(ctx context.Context, images []string) error {
	if err := validate(clusters.Spec{Images: images}); err != nil {
		return err
	}
	if err := c.Engine.checkImages(ctx, images); err != nil {
		return err
	}
	if err := c.loadImages(ctx, images); err != nil {
		return unavailable("%w", err)
	}
	return nil
}

func (c *cluster) loadImages(ctx context.Context, images []string) error {
	if len(images) == 0 {
		return nil
	}
	nodes, err := c.Engine.provider(kindlog.NoopLogger{}).ListInternalNodes(c.KindName)
	if err != nil {
		return oneLine(err)
	}
	scratch, err := os.MkdirTemp(c.dir, "images-") // with no folder, the system's
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	saved := filepath.Join(scratch, "image.tar")
	for _, image := range slices.Compact(slices.Sorted(slices.Values(images))) {
		programs.Say(c.opts, "loading %s into the nodes", image)
		archive := image
		if !isArchive(image) {
			archive = saved
			if err := c.Engine.save(ctx, image, saved); err != nil {
				return err
			}
		}
		var group errgroup.Group
		for _, node := range nodes {
			group.Go(func() error {
				file, err := os.Open(archive)
				if err != nil {
					return err
				}
				defer file.Close()
				return nodeutils.LoadImageArchive(node, file)
			})
		}
		if err := untilCancelled(ctx, group.Wait); err != nil {
			return fmt.Errorf("loading %s: %w", image, oneLine(err))
		}
	}
	return nil
}
