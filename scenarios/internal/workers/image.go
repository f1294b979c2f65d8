package workers

import (
	"archive/tar"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
)

// isArchive tells an image that is a file from one that is a name.
func isArchive(image string) bool { return strings.HasSuffix(image, ".tar") }

// ImageName returns the name by which pods know an image. It reads that of an archive from the archive.
func ImageName(image string) (string, error) {
	if !isArchive(image) {
		return image, nil
	}
	file, err := os.Open(image)
	if err != nil {
		return "", err
	}
	defer file.Close()
	name, found := nameInArchive(file)
	if !found {
		return "", fmt.Errorf("%s is not an archive of one image with a name", image)
	}
	return name, nil
}

func nameInArchive(file io.Reader) (name string, found bool) {
	archive := tar.NewReader(file)
	for {
		header, err := archive.Next()
		if err != nil {
			return "", false
		}
		if path.Clean(header.Name) == "manifest.json" {
			break
		}
	}
	var images []struct{ RepoTags []string }
	err := json.NewDecoder(archive).Decode(&images)
	if err != nil || len(images) != 1 || len(images[0].RepoTags) == 0 {
		return "", false
	}
	return images[0].RepoTags[0], true
}
