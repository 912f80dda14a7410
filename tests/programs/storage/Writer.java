// Saves two versions of state.json, and promises each: java Writer careless|careful

import java.io.FileOutputStream;
import java.io.IOException;
import java.io.PrintWriter;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;

public class Writer {
    // A PrintWriter keeps the errors of its writes to itself.
    static void careless(String text) throws IOException {
        try (PrintWriter file = new PrintWriter("state.json")) {
            file.print(text);
        }
    }

    static void careful(String text) throws IOException {
        try (FileOutputStream file = new FileOutputStream("state.tmp")) {
            file.write(text.getBytes());
            file.getFD().sync();
        }
        Files.move(Path.of("state.tmp"), Path.of("state.json"), StandardCopyOption.ATOMIC_MOVE);
        try (FileChannel folder = FileChannel.open(Path.of("."))) {
            folder.force(true);
        }
    }

    public static void main(String[] arguments) throws IOException {
        for (int version = 1; version <= 2; version++) {
            String text = "{\"v\": %d}\n".formatted(version);
            switch (arguments[0]) {
                case "careless" -> careless(text);
                case "careful" -> careful(text);
                default -> throw new IllegalArgumentException(arguments[0]);
            }
            System.out.printf("v%d%n", version);
        }
    }
}
